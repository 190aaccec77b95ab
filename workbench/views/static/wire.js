// Talking to Python: unpack what wire.py packed, and ask for more.

const ARRAY_TYPES = {
  uint8: Uint8Array, int8: Int8Array, uint16: Uint16Array, int16: Int16Array, uint32: Uint32Array, int32: Int32Array,
  uint64: BigUint64Array, int64: BigInt64Array, float32: Float32Array, float64: Float64Array,
};
const PATIENCE_MS = 2500;

export async function unpack(bytes) {
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate-raw"));
  const buffer = await new Response(stream).arrayBuffer();
  const start = 4 + new DataView(buffer).getUint32(0, true);
  const isArray = (value) => typeof value?.dtype === "string" && "offset" in value;
  return JSON.parse(new TextDecoder().decode(new Uint8Array(buffer, 4, start - 4)), (_, value) =>
    isArray(value) ? new ARRAY_TYPES[value.dtype](buffer, start + value.offset, value.length) : value);
}

// One request is in flight at a time, and only the latest waits behind it, so a dragged slider builds no backlog.
export class Channel {
  constructor(model, { onScene, onError, onSlow }) {
    Object.assign(this, { model, onSlow });
    this.listener = async (reply, buffers) => {
      if (reply.id !== this.awaited?.id) return;
      const scene = reply.error ? null : await unpack(buffers[0]);
      const [request, next] = [this.awaited, this.next];
      clearTimeout(this.timer);
      this.awaited = this.next = this.timer = undefined;
      if (next) this.ask(next);
      if (scene) onScene(scene, request);
      else if (request.urgent) onError(reply.error);
    };
    model.on("msg:custom", this.listener);
  }

  get busy() {
    return this.awaited !== undefined;
  }

  // The reader hears of a delay or an error only if the request is `urgent`.
  ask(request) {
    if (request.urgent) this.hurry();
    if (this.busy) {
      this.next = { ...this.next, ...request };
      return;
    }
    this.awaited = { ...request, id: Math.random().toString(36) };
    try {
      this.model.send(this.awaited);
    } catch {
      // A saved widget has no kernel to send to, so no reply comes.
    }
  }

  hurry() {
    this.timer ??= setTimeout(this.onSlow, PATIENCE_MS);
  }

  close() {
    clearTimeout(this.timer);
    this.model.off("msg:custom", this.listener);
  }
}
