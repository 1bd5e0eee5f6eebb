"""Profiles: the listed data, those that recipes make, and their folders."""

import hashlib
import json

import pytest
import yaml
from msgspec.structs import replace
from tokenizers import Tokenizer

from guidecheck.deployment import Profile, Setup, profile_named, recipes
from guidecheck.deployment.profiles import Markers, Package, check_profiles, known, select_profiles
from guidecheck.errors import HarnessError, UsageError
from guidecheck.install import catalogue, folders
from guidecheck.install import models as hub_models

from ..survey.conftest import index

__all__ = ["index"]

HERMES = ["--enable-auto-tool-choice", "--tool-call-parser", "hermes"]


def recipe(model, tools=HERMES, reasoning=(), variants=(), base=(), **more):
    features = {"tool_calling": {"args": list(tools)}, "reasoning": {"args": list(reasoning)}}
    copies = {str(number): {"model_id": name} for number, name in enumerate(variants)}
    own = {"model_id": model, "base_args": list(base), **more}
    return yaml.safe_dump({"model": own, "features": features, "variants": copies})


def made(*texts):
    return recipes.profiles_with(filter(None, map(recipes.read, texts)))


def added(*texts):
    return {name: it.models for name, it in made(*texts).items() if not it.listed}


def test_the_listed_profiles_are_whole_and_differ():
    data = known()
    for it in data.profiles.values():
        assert it.markers is None or it.markers in data.markers
        assert it.template is None or it.template.partition(":")[0] in data.packages
        assert bool(it.writes.source) == bool(it.writes.calls or it.writes.reasoning)
    assert {it.markers for it in data.profiles.values()} >= data.markers.keys()
    ways = {(it.template or it.models[0], it.flags, it.writes) for it in data.profiles.values()}
    assert len(ways) == len(data.profiles) >= 50
    assert len(select_profiles(["popular"], data.profiles)) == 10


def test_a_glob_must_name_a_profile():
    assert [it.name for it in select_profiles(["GLM-4.?", "glm-4.6"], known().profiles)] == ["glm-4.6", "glm-4.7"]
    with pytest.raises(UsageError, match=r"no profile 'qwen35'") as error:
        check_profiles(["glm*", "qwen35"], known().profiles)
    assert "'qwen3" in error.value.hint


def test_the_users_own_flags_win_over_a_profiles():
    setup = profile_named("deepseek-v4").on(Setup(flags=("--tool-call-parser", "mine", "--seed", "1")))
    assert (setup.profile, setup.tool_parser, setup.reasoning_parser) == ("deepseek-v4", "mine", "deepseek_v4")
    assert setup.flags == ("--tokenizer-mode", "deepseek_v4", "--seed", "1")


def test_a_recipe_gives_only_what_bears_on_chat():
    base = ["--tensor-parallel-size", 8, "--tokenizer_mode", "odd", "--chat-template-content-format=string"]
    copies = ["b/New-7B-FP8", "a/New-7B-Base", "a/Other-7B", "../../etc"]
    tools = [*HERMES, "--chat-template", "examples/new.jinja"]
    found = recipes.read(recipe("a/New-7B", tools, base=base, variants=copies, default_frontend="rust"))
    assert found.flags == (*HERMES, "--chat-template-content-format", "string", "--tokenizer-mode", "odd")
    assert (found.models, found.frontend, found.template) == (("a/New-7B", "b/New-7B-FP8"), "rust", "new.jinja")


@pytest.mark.parametrize("text", ["", "[", "- a", "model: 3", recipe("a/b", tools=()), recipe("/etc"), recipe(None)])
def test_what_is_no_recipe_of_a_parser_is_left_out(text):
    assert recipes.read(text) is None


def test_recipes_that_share_flags_and_template_make_one_profile():
    other = ["--reasoning-parser", "qwen3"]
    texts = [recipe("a/New-7B"), recipe("a/New-70B-A3B"), recipe("a/New-1B", reasoning=other), recipe("b/New-7B")]
    assert added(*texts) == {"new": ("a/New-7B", "a/New-70B-A3B"), "new-1b": ("a/New-1B",), "new-7b": ("b/New-7B",)}
    assert all(folders.needs_hub(it) for it in made(*texts).values() if not it.listed)


def test_a_recipe_joins_the_listed_profile_only_with_the_same_flags():
    same = recipe("Qwen/Qwen3-99B", reasoning=["--reasoning-parser", "qwen3"], default_frontend="rust")
    found = made(same, recipe("Qwen/Qwen3-77B"))
    assert found["qwen3"].models == ("Qwen/Qwen3-0.6B", "Qwen/Qwen3-99B")
    assert [found["qwen3"].frontend_of(model) for model in found["qwen3"].models] == ["python", "rust"]
    other = found["qwen3-77b"]
    assert (other.reasoning_parser, other.template, other.popular) == (None, found["qwen3"].template, False)


def test_another_renderer_does_not_borrow_a_surrogate():
    assert made(recipe("Qwen/Qwen3-77B", base=["--tokenizer-mode", "odd"]))["qwen3-77b"].markers is None


def test_a_releases_recipes_are_read_once_and_may_be_out_of_reach(index, capsys):
    index.source("vllm", "9.0.0", {"recipes/models/a/New.yaml": recipe("a/New"), "recipes/manifest.yaml": "a: 1"})
    assert "new" in catalogue.profiles_of("9.0.0")
    index.failing = "."
    catalogue.check(["new", "qwen3"], "9.0.0")
    assert catalogue.profiles_of("9.1.0") == known().profiles
    assert "leaving out the recipes of vLLM 9.1.0" in capsys.readouterr().err


def test_list_shows_a_releases_profiles(index, guidecheck):
    index.source("vllm", "0.36.0", {"recipes/models/a/New.yaml": recipe("a/New")})
    rows = {it["name"]: it for it in guidecheck("list", "--profiles", "--json").json["profiles"]}
    assert (rows["new"]["needs_hub"], rows["new"]["flags"], rows["qwen3"]["popular"]) == (True, HERMES, True)
    assert "new hermes - python a/New needs the hub" in " ".join(guidecheck("list", "--profiles").out.split())


def write_model(folder, template="the hub's"):
    level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": True}
    vocabulary = {chr(code): token for token, code in enumerate([*range(33, 127), *range(161, 173), *range(174, 324)])}
    plain = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    tokenizer = {
        "version": "1.0", "model": {"type": "BPE", "vocab": vocabulary, "merges": []}, "pre_tokenizer": level,
        "decoder": level, "added_tokens": [{"id": 256, "content": "<old>", "special": True, **plain}],
    }  # fmt: skip
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    (folder / "config.json").write_text(json.dumps({"model_type": "huge", "text_config": {"eos_token_id": 256}}))
    (folder / "tokenizer_config.json").write_text(json.dumps({"chat_template": template}))
    return folder


@pytest.fixture
def hub(monkeypatch):
    """The names that were asked for. It has the default model and a/open."""
    asked = []

    def download(name, patterns, target):
        asked.append(name)
        if name not in ("a/open", *profile_named("smollm2").models):
            raise UsageError(f"--model {name!r} is neither a folder nor a model that the hub gives us")
        write_model(target)

    monkeypatch.setattr(hub_models, "_download", download)
    monkeypatch.delenv(folders.SURROGATES, raising=False)
    return asked


@pytest.fixture
def mine(index, hub, monkeypatch):
    index.source("pack", "1.0", {"kept/one.jinja": "the package's"})
    sha256 = hashlib.sha256(index.contents["pack-1.0.tar.gz"]).hexdigest()
    markers = Markers(stops=("<end>", "<old>"), special=("<turn>",), added=("<call>",), settings={"suffix": "x"})
    monkeypatch.setitem(known().packages, "pack", Package(project="pack", version="1.0", sha256=sha256, folder="kept"))
    monkeypatch.setitem(known().markers, "mine", markers)
    return Profile(name="mine", models=("a/open",), template="pack:one.jinja", markers="mine")


def read(folder, name):
    return json.loads((folder.path / f"{name}.json").read_text())


def test_a_surrogate_has_each_marker_as_one_token_and_never_asks_for_the_model(mine, hub):
    folder = folders.profile_folder(mine, surrogates=True)
    tokenizer = Tokenizer.from_file(str(folder.path / "tokenizer.json"))
    tokenizer = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer  # from tokenizers 1.0 on
    ids = tokenizer.encode("<turn><call>é<end><old>").ids
    assert (len(ids), tokenizer.decode(ids)) == (6, "<call>é")
    assert read(folder, "generation_config")["eos_token_id"] == ids[-2:]
    assert read(folder, "config")["vocab_size"] == max(ids) + 1
    settings = read(folder, "tokenizer_config")
    assert (settings["chat_template"], settings["eos_token"], settings["suffix"]) == ("the package's", "<end>", "x")
    assert (folder.surrogate, folder.template, hub) == (True, "pack 1.0: kept/one.jinja", [folder.model])


def test_an_edited_template_says_so(mine):
    folder = folders.profile_folder(replace(mine, edits={"package": "maker"}), surrogates=True)
    assert read(folder, "tokenizer_config")["chat_template"] == "the maker's" and "edited" in folder.template


def test_the_hub_comes_first_and_a_surrogate_where_it_fails(mine, capsys):
    real = folders.profile_folder(mine)
    assert (real.surrogate, read(real, "tokenizer_config")["chat_template"]) == (False, "the hub's")
    assert (read(real, "config")["model_type"], read(real, "config")["eos_token_id"]) == ("llama", [256])
    replaced = folders.profile_folder(replace(mine, replaces_template=True))
    assert (replaced.surrogate, read(replaced, "tokenizer_config")["chat_template"]) == (False, "the package's")
    assert folders.profile_folder(replace(mine, models=("a/gated",))).surrogate
    assert "serving mine as a surrogate" in capsys.readouterr().err


def test_a_profile_with_no_surrogate_is_not_looked_for_when_surrogates_are_wanted(hub, monkeypatch):
    monkeypatch.setenv(folders.SURROGATES, "1")
    with pytest.raises(HarnessError, match="has no surrogate"):
        folders.profile_folder(made(recipe("a/open"))["open"])
    assert not hub


def test_a_users_folder_is_known_by_its_content(mine, tmp_path):
    def served(template):
        return folders.profile_folder(mine, model=str(write_model(tmp_path / "own", template)))

    first, second = served("one"), served("two")
    assert first.identity != second.identity and served("one") == first
    assert (second.model, read(second, "tokenizer_config")["chat_template"]) == ("folder own", "two")


def test_a_package_that_is_not_the_pinned_one_is_refused(mine, index):
    index.contents["pack-1.0.tar.gz"] += b"\0"
    with pytest.raises(HarnessError, match="does not have the pinned hash"):
        folders.profile_folder(mine, surrogates=True)
