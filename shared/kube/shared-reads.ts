/** A caller shares only a read that starts after its call, so the answer is as fresh as one of its own. */
export function sharing<T>(): (id: string, read: () => Promise<T>) => Promise<T> {
  const reads = new Map<string, { answer: Promise<T>; started: boolean }>();
  return (id, read) => {
    const last = reads.get(id);
    if (last && !last.started) return last.answer;
    const next = {
      started: false,
      answer: Promise.allSettled([last?.answer]).then(async () => {
        next.started = true;
        try {
          return await read();
        } finally {
          if (reads.get(id) === next) reads.delete(id);
        }
      }),
    };
    reads.set(id, next);
    return next.answer;
  };
}
