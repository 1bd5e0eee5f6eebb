// Finding a failure from a few words, or from a whole pasted traceback.
"use strict";

(() => {
  const words = (text) => text.toLowerCase().match(/[\p{L}\p{N}_]+/gu) ?? [];
  /** The doctor's patterns are Python's. One that a browser cannot read is left to the search by words. */
  function compile(pattern) {
    try {
      const [, flags = "", body] = pattern.match(/^(?:\(\?([ims]+)\))?(.*)/s);
      return [new RegExp(body, flags)];
    } catch {
      return [];
    }
  }

  const entries = [...document.querySelectorAll(".failure")].map((node, place) => ({
    node, place, text: node.textContent.toLowerCase(), patterns: JSON.parse(node.dataset.patterns ?? "[]").flatMap(compile),
    error: [...new Set(words(node.querySelector(".error").textContent))].filter((word) => !/^\d+$/.test(word)),
  }));

  /** Above zero if a pattern matches, every typed word is in the entry, or most of its error was pasted. */
  function score(entry, query, typed, present) {
    const share = entry.error.filter((word) => present.has(word)).length / (entry.error.length || 1);
    if (entry.patterns.some((pattern) => pattern.test(query))) return 3;
    if (typed.every((word) => entry.text.includes(word))) return 1 + share;
    return share >= 0.7 && entry.error.length > 1 ? share : 0;
  }

  guidecheck.bind(document.getElementById("search"), ({ q }) => {
    const present = new Set(words(q));
    for (const entry of entries) entry.score = score(entry, q, [...present], present);
    for (const { node, score } of entries.toSorted((a, b) => b.score - a.score || a.place - b.place)) {
      node.hidden = score === 0;
      node.parentElement.append(node);
    }
    const found = entries.filter((entry) => entry.score > 0).length;
    document.getElementById("found").textContent = !present.size ? "" : found
      ? `${found} of ${entries.length} match.` : "Nothing matches. The command guidecheck diagnose also reasons about failures that are not listed.";
  });
})();
