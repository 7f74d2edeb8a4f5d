//! rustc --edition 2021 translate.rs -L LIBDIR && ./translate BUNDLE "Where is the station?"

use std::error::Error;
use std::ffi::{c_char, c_int, c_void, CStr, CString};
use std::ptr::{null, null_mut};

type Handle = *mut c_void;
type Outcome<T> = Result<T, Box<dyn Error>>;

#[link(name = "seqport")]
extern "C" {
    fn seqport_open(bundle: *const c_char, options: *const c_void, out: *mut Handle) -> Handle;
    fn seqport_translate(
        translator: Handle,
        texts: *const *const c_char,
        count: usize,
        options: *const c_void,
        out: *mut Handle,
    ) -> Handle;
    fn seqport_results_text(results: Handle, index: usize) -> *const c_char;
    fn seqport_results_warnings(results: Handle, index: usize) -> *const c_char;
    fn seqport_results_truncated(results: Handle, index: usize) -> c_int;
    fn seqport_error_message(error: Handle) -> *const c_char;
    fn seqport_results_free(results: Handle);
    fn seqport_error_free(error: Handle);
    fn seqport_close(translator: Handle);
}

unsafe fn copied(text: *const c_char) -> String {
    CStr::from_ptr(text).to_string_lossy().into_owned()
}

unsafe fn check(error: Handle) -> Outcome<()> {
    if error.is_null() {
        return Ok(());
    }
    let message = copied(seqport_error_message(error));
    seqport_error_free(error);
    Err(message.into())
}

struct Translation {
    text: String,
    warnings: String,
    truncated: bool,
}

struct Translator(Handle);

impl Translator {
    fn open(bundle: &str) -> Outcome<Self> {
        let (bundle, mut handle) = (CString::new(bundle)?, null_mut());
        unsafe { check(seqport_open(bundle.as_ptr(), null(), &mut handle))? };
        Ok(Self(handle))
    }

    fn translate(&self, text: &str) -> Outcome<Translation> {
        let (text, mut results) = (CString::new(text)?, null_mut());
        unsafe {
            check(seqport_translate(self.0, &text.as_ptr(), 1, null(), &mut results))?;
            let translation = Translation {
                text: copied(seqport_results_text(results, 0)),
                warnings: copied(seqport_results_warnings(results, 0)),
                truncated: seqport_results_truncated(results, 0) != 0,
            };
            seqport_results_free(results);
            Ok(translation)
        }
    }
}

impl Drop for Translator {
    fn drop(&mut self) {
        unsafe { seqport_close(self.0) }
    }
}

fn main() -> Outcome<()> {
    let args: Vec<String> = std::env::args().collect();
    let [_, bundle, text] = &args[..] else {
        return Err("usage: translate BUNDLE TEXT".into());
    };
    let translation = Translator::open(bundle)?.translate(text)?;
    println!("{}", translation.text);
    if !translation.warnings.is_empty() {
        eprintln!("warning: {}", translation.warnings);
    }
    if translation.truncated {
        eprintln!("warning: truncated");
    }
    Ok(())
}
