// The browser's half of notebook_link.py.

const WIDGET = "application/vnd.jupyter.widget-view+json";
const WAIT_MS = 250; // for further changes, or for the running cell's last outputs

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
