// Module hooks under which the pg package is missing, as it is for someone who never installed it.
export const resolve = (specifier, context, next) =>
  next(specifier === "pg" ? "./no-such-package/pg.js" : specifier, context);
