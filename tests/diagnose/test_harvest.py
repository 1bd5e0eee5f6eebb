"""Making the catalogue from source."""

from packaging.version import Version

from guidecheck.diagnose import harvest
from guidecheck.diagnose.catalogue.messages import Catalogue
from guidecheck.diagnose.harvest.sources import PROJECTS
from guidecheck.install.index import File

ADAPTER = "vllm/v1/structured_output/backend_xgrammar.py"
PYTHON = """
class Backend:
    def __init__(self, kind):
        assert kind in KINDS, "No such kind of grammar"

    def compile(self, schema):
        if schema is None:
            message = f"The schema of {self.name!r} " "is missing"
            raise errors.Refused(message)
        else:
            logger.warning_once("Slow schema %s, see https://example.com/a", schema)
        try:
            xgr.compile(schema)
        except RuntimeError as error:
            return self.create_error_response("It failed: " + str(error))
        logger.info("Compiled the schema")
        raise ValueError(error)
"""
CPP = r"""
// ReportParseError("In a comment");
int Parser::ParseRange(int low, int high) const {
  XGRAMMAR_CHECK(low <= f(high, ")")) << "Range " << low << " is empty; " "sorry";
  if (Peek() == '{' && !done) {
    ReportParseError("Expected a bound after " + std::to_string(low));
  }
  XGRAMMAR_LOG(WARNING) << "Bounds are ignored";
}
"""
RUST = r"""
impl<'a> Compiler<'a> {
    fn gen_string(&'a self, most: usize) -> Result<()> {
        ensure!(most > 0, "maxLength {most} is too \
            small");
        if self.depth > 9 {
            bail!("nested {} deep in {:?}", self.depth, "name");
        }
    }
}
#[cfg(test)]
mod tests { fn a() { panic!("only in tests"); } }
"""


def found(package, path, source):
    return [(it.text, it.how, it.function, it.condition) for it in harvest.messages_in(package, path, source)]


def test_python_messages_have_their_function_and_guard():
    assert found("vllm", ADAPTER, PYTHON) == [
        ("No such kind of grammar", "assert", "Backend.__init__", "not (kind in KINDS)"),
        ("The schema of {} is missing", "Refused", "compile", "schema is None"),
        ("Slow schema {}, see {}", "WARNING", "compile", "not (schema is None)"),
        ("It failed: {}", "reply", "compile", "xgr.compile() raises RuntimeError"),
    ]


def test_cpp_messages_have_their_function_and_guard():
    assert found("xgrammar", "cpp/parser.cc", CPP) == [
        ("Range {} is empty; sorry", "error", "ParseRange", '!(low <= f(high, ")"))'),
        ("Expected a bound after {}", "error", "ParseRange", "Peek() == '{' && !done"),
        ("Bounds are ignored", "WARNING", "ParseRange", ""),
    ]


def test_rust_messages_have_their_function_and_guard():
    assert found("llguidance", "parser/src/json.rs", RUST) == [
        ("maxLength {} is too small", "error", "gen_string", "!(most > 0)"),
        ("nested {} deep in {}", "error", "gen_string", "depth > 9"),
    ]


def test_of_a_shared_file_only_this_stacks_messages_are_kept():
    source = 'raise ValueError("top_p is out of range")\nraise ValueError("tool_choice needs tools")'
    assert [text for text, *_ in found("vllm", "vllm/sampling_params.py", source)] == ["tool_choice needs tools"]


class FakeIndex:
    def __init__(self, releases):
        self.releases = releases

    def files(self, project):
        return [File(f"{project}-{name}.tar.gz", "", Version(name)) for name in self.releases]

    def texts(self, file, wanted):
        return {path: text for path, text in self.releases[str(file.version)].items() if wanted(path)}


def test_a_message_has_the_runs_of_releases_that_print_it():
    python, native = {"xgrammar/a.py": 'raise ValueError("In Python")'}, {"cpp/a.cc": 'RaiseError("In native code");'}
    index = FakeIndex(
        {
            "0.1.10": python | native,
            "0.1.9": python | native | {"cpp/testing.cc": 'RaiseError("In a test");'},
            "0.1.11": {"xgrammar/a.py": ""},  # as when only a wheel is left
            "0.2.0rc1": python,
            "0.2.0": python | native,
            "0.2.1": python | {"cpp/a.cc": ""},
        }
    )
    catalogue = harvest.build(index, [project for project in PROJECTS if project.name == "xgrammar"])
    assert {item.text: item.spans for item in catalogue.messages} == {
        "In Python": (("0.1.9", "0.1.10"), ("0.2.0", "0.2.1")),
        "In native code": (("0.1.9", "0.2.0"),),
    }
    assert Catalogue.from_text(catalogue.to_text()) == catalogue


def test_the_names_on_a_command_line_have_the_releases_that_take_them():
    old = {
        "vllm/tool_parsers/a.py": '@ToolParserManager.register_module(["a", "b"])\nclass A: pass',
        "vllm/engine/arg_utils.py": "add('--guided-decoding-backend',\n type=str)\nadd('--seed', type=int)",
        "vllm/config.py": "valid_guided_backends = ['outlines']",
    }
    new = {
        "vllm/tool_parsers/__init__.py": '_TOOL_PARSERS_TO_REGISTER = {\n    "a": (\n        "file",\n    ),\n}',
        "vllm/entrypoints/cli_args.py": "class FrontendArgs:\n    port: int\n    tool_server: str = ''\n",
    }
    catalogue = harvest.build(FakeIndex({"0.4.0": old, "0.5.0": new}), PROJECTS[:1])
    before, after = (("0.4.0", "0.4.0"),), (("0.5.0", "0.5.0"),)
    assert catalogue.options == {
        "backend": {"outlines": before},
        "flag": {"guided-decoding-backend": before, "tool-server": after},
        "tool_parser": {"a": (("0.4.0", "0.5.0"),), "b": before},
    }
    assert Catalogue.from_text(catalogue.to_text()) == catalogue
