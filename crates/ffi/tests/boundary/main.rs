//! The boundary as its users meet it: from C, from ctypes, and in the files that are generated for them.

mod generated;

use std::mem::offset_of;
use std::path::{Path, PathBuf};
use std::process::Command;

use abi_stable::StableAbi;
use abi_stable::type_layout::TLData;
use hermes_issues::{HERMES_ISSUES_ABI_VERSION, HermesIssuesBuffer, HermesIssuesBytes};
use serde_json::{Value, json};

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).unwrap().to_owned()
}

fn stdout_of(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
#[cfg_attr(windows, ignore = "needs a compiler called cc")]
fn a_c_program_can_use_the_library_and_cannot_crash_it() {
    let (scratch, ffi) = (tempfile::tempdir().unwrap(), root().join("crates/ffi"));
    let libraries = std::env::current_exe().unwrap().parent().unwrap().display().to_string();
    let program = scratch.path().join("client");
    stdout_of(
        Command::new("cc")
            .args(["-std=c99", "-Wall", "-Wextra", "-Werror", "-I"])
            .args([ffi.join("include"), ffi.join("tests/boundary/client.c")])
            .args(["-L", &libraries, &format!("-Wl,-rpath,{libraries}"), "-lhermes_issues", "-o"])
            .arg(&program),
    );
    assert_eq!(stdout_of(Command::new(program).current_dir(scratch.path())), "ok\n");
}

fn layout<T: StableAbi>(offsets: [usize; 2]) -> Value {
    let TLData::Struct { fields } = T::LAYOUT.data() else { panic!("not a struct") };
    let fields = fields.iter().zip(offsets).map(|(field, offset)| json!([field.name(), offset, field.layout().size()]));
    json!([T::LAYOUT.size(), T::LAYOUT.alignment(), fields.collect::<Value>()])
}

#[test]
fn the_shim_declares_the_layout_that_rust_has() {
    let script = "
import ctypes, json, abi
fields = lambda t: [[name, getattr(t, name).offset, getattr(t, name).size] for name, _ in t._fields_]
print(json.dumps([abi.VERSION] + [[ctypes.sizeof(t), ctypes.alignment(t), fields(t)] for t in (abi.Bytes, abi.Buffer)]))";
    let python = if cfg!(windows) { "python" } else { "python3" };
    let declared = stdout_of(Command::new(python).args(["-B", "-c", script]).current_dir(root().join("hermes_issues")));
    let actual = json!([
        HERMES_ISSUES_ABI_VERSION,
        layout::<HermesIssuesBytes>([offset_of!(HermesIssuesBytes, data), offset_of!(HermesIssuesBytes, len)]),
        layout::<HermesIssuesBuffer>([offset_of!(HermesIssuesBuffer, data), offset_of!(HermesIssuesBuffer, len)]),
    ]);
    assert_eq!(serde_json::from_str::<Value>(&declared).unwrap(), actual);
}
