"""What the SDK and the guest share to make a sandboxed function's call."""

INLINE_BYTES = 512 * 1024
JOBS_FOLDER = "/workspace/.sandlot/jobs"
