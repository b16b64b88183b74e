// Loaded with --expose-gc --import. At each SIGUSR2, prints what the process holds on to.
process.on("SIGUSR2", () => {
  // Buffers that one collection finds are freed by the next.
  globalThis.gc();
  globalThis.gc();
  const { heapUsed, external } = process.memoryUsage();
  console.log(JSON.stringify({ heldBytes: heapUsed + external }));
});
