//! Turns `setup_command` or `verify_command` into a script that fails as soon as any of its lines does.

use std::process::Command;

/// A line that exits if the one before has failed. `set -e` alone would go on after a line such as `lint && test` whose
/// first half fails.
const STOP_IF_FAILED: &str = "hermes_status=$?; [ $hermes_status = 0 ] || exit $hermes_status\n";

pub fn of_command(command: &str) -> String {
    // In a single line, `;` is how people say "go on anyway".
    if !command.trim().contains('\n') {
        return format!("exec 2>&1\n{command}");
    }
    let mut script = String::from("exec 2>&1; set -e\n");
    let mut unfinished = String::new();
    let mut lines = command.lines().peekable();
    while let Some(line) = lines.next() {
        unfinished.extend([line, "\n"]);
        if lines.peek().is_some() && ends_a_command(&unfinished) {
            script.extend([&std::mem::take(&mut unfinished), STOP_IF_FAILED]);
        }
    }
    script + &unfinished
}

/// Whether these lines end a command. A loop, a here-document or a continued line would swallow the closing brace.
fn ends_a_command(lines: &str) -> bool {
    let parsed = Command::new("sh").args(["-n", "-c", &format!("{{\n{lines}}}")]).output();
    parsed.is_ok_and(|output| output.status.success())
}
