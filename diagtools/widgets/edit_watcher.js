// The browser's half of edit_watcher.py.

function render({ model, el }) {
  const replaced = new Set(); // each text that gave way to another report, for Undo and Redo
  let before = { text: "", kept: 0 };
  let longest = 0; // of this report, so that deleting most of it and then pasting is no edit

  const isOurs = ({ target }) => target.matches?.("textarea") && target.closest(".diagtools-report")?.contains(el);

  function noteTheSelection(event) {
    if (!isOurs(event)) return;
    const { value, selectionStart, selectionEnd } = event.target;
    before = { text: value, kept: value.length - (selectionEnd - selectionStart) };
    longest = Math.max(longest, value.length);
  }

  function kindOf(inputType, text) {
    if (inputType === "historyUndo" || inputType === "historyRedo") {
      const earlier = inputType === "historyUndo" ? text : before.text;
      return replaced.has(earlier) || !before.text.trim() ? "undone" : "edit";
    }
    const isPaste = text.length - before.kept > 1;
    return before.kept === 0 || (isPaste && 2 * before.kept < longest) ? "replaced" : "edit";
  }

  function tell(event) {
    if (!isOurs(event)) return;
    const text = event.target.value;
    const kind = kindOf(event.inputType, text);
    if (kind === "replaced") replaced.add(before.text);
    if (kind !== "edit") longest = 0;
    model.send({ kind, changed: text !== before.text });
  }

  // While capturing, so that the kernel hears of an input before the box sends its new value.
  document.addEventListener("beforeinput", noteTheSelection, true);
  document.addEventListener("input", tell, true);
  return () => {
    document.removeEventListener("beforeinput", noteTheSelection, true);
    document.removeEventListener("input", tell, true);
  };
}

export default { render };
