//! The C ABI: one call, one free, one version. Every `unsafe` line of the project is in this file.

#![deny(unsafe_op_in_unsafe_fn, clippy::undocumented_unsafe_blocks)]

use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::{ptr, slice};

use abi_stable::StableAbi;
use hermes_issues_core::api;
use hermes_issues_core::edges::Host;
use hermes_issues_core::error::{Code, Error};

/// Changes only when a type or function here does.
pub const HERMES_ISSUES_ABI_VERSION: u32 = 1;

/// A page of a hundred comments, each of the largest size, fits in an OAuth answer twice over.
const ANSWER_LIMIT: usize = 128 * 1024 * 1024;

/// Borrowed bytes, not NUL-terminated.
#[repr(C)]
#[derive(Clone, Copy, StableAbi)]
pub struct HermesIssuesBytes {
    pub data: *const u8,
    pub len: usize,
}

/// Bytes that the library owns, not NUL-terminated. Give them back with `hermes_issues_free`, once.
#[repr(C)]
#[derive(StableAbi)]
pub struct HermesIssuesBuffer {
    pub data: *mut u8,
    pub len: usize,
}

/// Answers a JSON question by setting `*answer`, whose bytes must stay valid until the callback runs again or
/// `hermes_issues_call` returns. It is called only on the thread that made that call, and must not unwind.
pub type HermesIssuesCallback = Option<
    unsafe extern "C" fn(context: *mut c_void, question: *const HermesIssuesBytes, answer: *mut HermesIssuesBytes),
>;

#[unsafe(no_mangle)]
pub extern "C" fn hermes_issues_abi_version() -> u32 {
    HERMES_ISSUES_ABI_VERSION
}

/// Serves one JSON request and always gives a JSON response, whatever the request holds. Any thread may call it.
///
/// # Safety
///
/// `request` is null or points to `len` readable bytes. `callback` is null or keeps the promise of its type, and is
/// passed `context` untouched.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hermes_issues_call(
    request: *const u8,
    len: usize,
    callback: HermesIssuesCallback,
    context: *mut c_void,
) -> HermesIssuesBuffer {
    let response = guarded(|| {
        // SAFETY: the caller vouches for the bytes.
        match unsafe { (HermesIssuesBytes { data: request, len }).get(api::REQUEST_LIMIT) } {
            Some(request) => api::call(request, &Callback { callback, context }),
            None if request.is_null() => api::bad_request("is a null pointer"),
            None => api::bad_request(&format!("has {len} bytes, and the limit is {}", api::REQUEST_LIMIT)),
        }
    });
    let len = response.len();
    HermesIssuesBuffer { data: Box::into_raw(response.into_boxed_slice()).cast(), len }
}

/// Frees a response. A null buffer is ignored.
///
/// # Safety
///
/// `buffer` is null, or exactly what `hermes_issues_call` returned and not yet freed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hermes_issues_free(buffer: HermesIssuesBuffer) {
    if !buffer.data.is_null() {
        // SAFETY: this is the box that `hermes_issues_call` gave up.
        drop(unsafe { Box::from_raw(ptr::slice_from_raw_parts_mut(buffer.data, buffer.len)) });
    }
}

/// A panic that reached C would take Hermes down.
fn guarded(serve: impl FnOnce() -> Vec<u8>) -> Vec<u8> {
    catch_unwind(AssertUnwindSafe(serve)).unwrap_or_else(|panic| {
        let cause = panic.downcast_ref::<&str>().copied().or(panic.downcast_ref::<String>().map(String::as_str));
        let cause: String = cause.unwrap_or("no message").chars().take(200).collect();
        let error = Error::new(Code::Internal, format!("the library panicked: {cause:?}"));
        api::failure(
            error.hint("This is a bug; please report it. Nothing stored is lost, and it is safe to try again."),
        )
    })
}

impl HermesIssuesBytes {
    /// `None` if null or longer than `limit`.
    ///
    /// # Safety
    ///
    /// `data` is null or points to `len` bytes that stay readable for `'a`.
    unsafe fn get<'a>(self, limit: usize) -> Option<&'a [u8]> {
        // SAFETY: not null, and the caller vouches for the rest.
        (!self.data.is_null() && self.len <= limit).then(|| unsafe { slice::from_raw_parts(self.data, self.len) })
    }
}

/// The raw pointer keeps this from being `Send` or `Sync`, so the compiler holds the callback to the calling thread.
struct Callback {
    callback: HermesIssuesCallback,
    context: *mut c_void,
}

impl Host for Callback {
    fn answer(&self, question: &[u8]) -> Option<Vec<u8>> {
        let question = HermesIssuesBytes { data: question.as_ptr(), len: question.len() };
        let mut answer = HermesIssuesBytes { data: ptr::null(), len: 0 };
        // SAFETY: the caller of `hermes_issues_call` vouches for the callback, and its answer is copied at once.
        unsafe {
            self.callback?(self.context, &question, &mut answer);
            answer.get(ANSWER_LIMIT).map(<[u8]>::to_vec)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_becomes_an_error_response() {
        let response: serde_json::Value = serde_json::from_slice(&guarded(|| panic!("broke at {}", line!()))).unwrap();
        assert_eq!(response["failure"]["code"], "internal");
        assert!(response["failure"]["error"].as_str().unwrap().contains("broke at"));
    }
}
