// The browser's half of notebook_link.py.

const WIDGET = "application/vnd.jupyter.widget-view+json";
const WAIT_MS = 250; // for further changes, or for the running cell's last outputs
const WAIT_FOR_THE_TEXT_MS = 50;

const revisionOf = (output) => output.metadata?.diagtools_copy;

// Returns false if the cell has not yet got the whole copy that its kernel sent.
function updateCopy(cell, panelId, wanted) {
  const outputs = cell.outputs.toJSON();
  const panel = outputs.findIndex((output) => output.data?.[WIDGET]?.model_id === panelId);
  if (panel < 0) return true;
  const last = outputs.findIndex((output, position) => position > panel && revisionOf(output));
  if (last < 0) return false;
  if (revisionOf(outputs[last]) !== revisionOf(wanted.at(-1))) {
    cell.sharedModel.updateOutputs(panel + 1, last + 1, structuredClone(wanted));
  }
  return true;
}

async function copyToClipboard(model, text) {
  if (!document.hasFocus()) return; // the button was pressed in another window
  try {
    await navigator.clipboard.writeText(text);
    model.send({ copied: true });
  } catch {
    model.send({ copied: false });
  }
}

// Enter in a form presses its button. A shell command goes on after a backslash, and Shift+Enter is a new line.
function pressOnEnter(event) {
  const box = event.target;
  const form = box.closest?.(".diagtools-form");
  if (!form || event.key !== "Enter" || event.isComposing || !box.matches("input, textarea")) return;
  if (event.shiftKey && box.matches("textarea")) return event.stopPropagation(); // or JupyterLab would run the cell
  if (box.closest(".diagtools-prose") || box.value.slice(0, box.selectionStart).trimEnd().endsWith("\\")) return;
  event.preventDefault();
  box.dispatchEvent(new Event("change", { bubbles: true })); // the kernel must have the text first
  setTimeout(() => form.querySelector(".diagtools-default")?.click(), WAIT_FOR_THE_TEXT_MS);
}

// Each panel loads this module anew, and the page needs only one listener.
if (!window.diagtoolsHearsEnter) window.addEventListener("keydown", pressOnEnter, true);
window.diagtoolsHearsEnter = true;

function render({ model, el }) {
  const notebook = model.widget_manager.context; // JupyterLab's and Jupyter Notebook's open document
  let timer;

  function updateAndSave() {
    const cells = [...notebook.model.cells].filter((cell) => cell.type === "code");
    const done = cells.map((cell) => updateCopy(cell, model.get("panel_id"), model.get("outputs")));
    if (done.includes(false)) return soon();
    // Two windows that both save would each be told that the file has changed.
    if (notebook.model.dirty && notebook.contentsModel?.writable && !document.hidden) notebook.save();
  }

  function soon() {
    clearTimeout(timer);
    timer = setTimeout(updateAndSave, WAIT_MS);
  }

  model.on("msg:custom", (message) => copyToClipboard(model, message.copy));
  if (!notebook?.model?.cells) {
    el.textContent = "Outside JupyterLab the saved copy below does not follow the panel. Run the cell again before you save.";
    return;
  }
  model.on("change:outputs", soon);
  document.addEventListener("visibilitychange", soon);
  soon();
  return () => {
    clearTimeout(timer);
    document.removeEventListener("visibilitychange", soon);
  };
}

export default { render };
