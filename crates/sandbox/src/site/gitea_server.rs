//! The real Gitea that all tests of a process share. `tests/devtools/gitea.py` runs it, and ends it with this process.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::{LazyLock, Mutex};

use serde_json::Value;

pub static SERVER: LazyLock<GiteaServer> = LazyLock::new(GiteaServer::start);

pub struct GiteaServer {
    /// It has a sub-path.
    pub url: String,
    /// By login.
    pub tokens: HashMap<String, String>,
    script: Mutex<Script>,
}

struct Script {
    process: Child,
    output: BufReader<ChildStdout>,
}

impl Script {
    fn next_answer(&mut self) -> Value {
        let mut line = String::new();
        self.output.read_line(&mut line).expect("the script's output");
        serde_json::from_str(&line).expect("the script has ended; its own message is above")
    }
}

impl GiteaServer {
    fn start() -> Self {
        let crate_folder = std::env::var_os("CARGO_MANIFEST_DIR").expect("cargo runs the tests");
        let mut process = Command::new(std::env::var_os("PYTHON").unwrap_or("python3".into()))
            .arg(Path::new(&crate_folder).join("../../tests/devtools/gitea.py"))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .expect("Python starts");
        let output = BufReader::new(process.stdout.take().expect("it is piped"));
        let mut script = Script { process, output };
        let mut hello = script.next_answer();
        Self {
            url: serde_json::from_value(hello["url"].take()).expect("an address"),
            tokens: serde_json::from_value(hello["tokens"].take()).expect("tokens"),
            script: Mutex::new(script),
        }
    }

    /// `order` is the name of one of the script's methods, and its arguments. An error is Gitea's status and words.
    pub fn order(&self, order: Value) -> Result<Value, String> {
        let mut script = self.script.lock().expect("the script still runs");
        writeln!(script.process.stdin.as_ref().expect("it is piped"), "{order}").expect("the script's input");
        let mut answer = script.next_answer();
        match answer["refusal"].as_str() {
            Some(refusal) => Err(refusal.to_owned()),
            None => Ok(answer["result"].take()),
        }
    }
}
