// The browser's half of chunked_upload.py.

const CHUNK_BYTES = 4 * 2 ** 20;
const LONGEST_PASTE = 2 ** 20; // characters; a text box sends its whole value as one message

function render({ model, el }) {
  el.classList.add("diagtools-upload");
  el.innerHTML = `
    <input type="file" multiple hidden>
    <button class="jupyter-widgets jupyter-button widget-button"><i class="fa fa-upload"></i>Upload</button>
    <progress hidden></progress><span role="status"></span>`;
  const [input, button, bar, status] = el.children;
  const label = button.lastChild;
  let isSending = false;
  let isCancelled = false;
  let onAnswer = () => {};

  async function tell(message, buffers) {
    const answer = new Promise((resolve) => (onAnswer = resolve));
    model.send(message, undefined, buffers);
    const { problem } = await answer;
    if (problem) throw new Error(problem);
  }

  async function sendAll(files) {
    bar.value = 0;
    bar.max = files.reduce((sum, file) => sum + file.size, 0) || 1;
    if (bar.max > model.get("most_bytes")) throw new Error(`it is over ${model.get("most_bytes") / 2 ** 30} GiB`);
    await tell({ event: "reset" });
    for (const file of files) {
      await tell({ event: "file", name: file.name });
      for (let start = 0; start < file.size && !isCancelled; start += CHUNK_BYTES) {
        const chunk = await file.slice(start, start + CHUNK_BYTES).arrayBuffer();
        await tell({ event: "chunk" }, [chunk]);
        bar.value += chunk.byteLength;
      }
    }
    await tell({ event: isCancelled ? "reset" : "done" });
  }

  async function upload(files) {
    if (isSending || !files.length) return;
    [isSending, isCancelled, bar.hidden, label.data, status.textContent] = [true, false, false, "Cancel", ""];
    try {
      await sendAll(files);
      if (isCancelled) status.textContent = "Cancelled.";
    } catch (error) {
      status.textContent = `The upload failed: ${error.message}.`;
    }
    [isSending, bar.hidden, label.data, input.value] = [false, true, "Upload", ""];
  }

  function takeLongPaste(event) {
    if (!event.target.matches?.("textarea") || !event.target.closest(".diagtools-report")?.contains(el)) return;
    const text = event.clipboardData.getData("text/plain");
    if (text.length > LONGEST_PASTE) {
      event.preventDefault();
      upload([new File([text], "paste")]);
    }
  }

  model.on("msg:custom", (answer) => onAnswer(answer));
  button.onclick = () => (isSending ? (isCancelled = true) : input.click());
  input.onchange = () => upload([...input.files]);
  document.addEventListener("paste", takeLongPaste, true);
  return () => document.removeEventListener("paste", takeLongPaste, true);
}

export default { render };
