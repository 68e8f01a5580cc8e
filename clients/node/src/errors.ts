/** There is no value, and the database is failing or busy. */
export class UnavailableError extends Error {
  override name = "UnavailableError";
}

/** A value does not survive being encoded and decoded. */
export class CodecError extends Error {
  override name = "CodecError";
}

/** A loader read a key that it is loading. */
export class RecursionError extends Error {
  override name = "RecursionError";
}

/** Another caller holds the lock. */
export class LockBusyError extends Error {
  override name = "LockBusyError";
}

/** The lock was lost, so another caller may have held it. */
export class LockLostError extends Error {
  override name = "LockLostError";
}

/** Redis refused a command, or gave no answer. */
export class RedisError extends Error {
  override name = "RedisError";
  /** The first word of the server's error, or `BROKEN`, `TIMEOUT` or `TLS`. */
  readonly code: string;

  constructor(code: string, message: string, options?: ErrorOptions) {
    super(message, options);
    this.code = code;
  }
}

/** The server is out of reach, or takes no writes for now. The command may have run. */
export class RedisDownError extends RedisError {
  override name = "RedisDownError";
}

/** The server has not loaded the cachewall module. */
export class NoModuleError extends RedisError {
  override name = "NoModuleError";
}
