#ifndef HERMES_ISSUES_H
#define HERMES_ISSUES_H

/* Generated from crates/ffi/src/lib.rs by `cargo xtask generate`. */

#include <stddef.h>
#include <stdint.h>

/**
 * Changes only when a type or function here does.
 */
#define HERMES_ISSUES_ABI_VERSION 1

/**
 * Bytes that the library owns, not NUL-terminated. Give them back with `hermes_issues_free`, once.
 */
typedef struct HermesIssuesBuffer {
  uint8_t *data;
  size_t len;
} HermesIssuesBuffer;

/**
 * Borrowed bytes, not NUL-terminated.
 */
typedef struct HermesIssuesBytes {
  const uint8_t *data;
  size_t len;
} HermesIssuesBytes;

/**
 * Answers a JSON question by setting `*answer`, whose bytes must stay valid until the callback runs again or
 * `hermes_issues_call` returns. It is called only on the thread that made that call, and must not unwind.
 */
typedef void (*HermesIssuesCallback)(void *context,
                                     const struct HermesIssuesBytes *question,
                                     struct HermesIssuesBytes *answer);

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

uint32_t hermes_issues_abi_version(void);

/**
 * Serves one JSON request and always gives a JSON response, whatever the request holds. Any thread may call it.
 *
 * # Safety
 *
 * `request` is null or points to `len` readable bytes. `callback` is null or keeps the promise of its type, and is
 * passed `context` untouched.
 */
struct HermesIssuesBuffer hermes_issues_call(const uint8_t *request,
                                             size_t len,
                                             HermesIssuesCallback callback,
                                             void *context);

/**
 * Frees a response. A null buffer is ignored.
 *
 * # Safety
 *
 * `buffer` is null, or exactly what `hermes_issues_call` returned and not yet freed.
 */
void hermes_issues_free(struct HermesIssuesBuffer buffer);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* HERMES_ISSUES_H */
