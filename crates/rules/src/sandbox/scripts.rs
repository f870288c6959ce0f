//! The scripts that a shell line runs by their paths. The files that it only hands to a program are not among them.

/// These run the word that follows. A version in the name, as in `python3.12`, makes no difference.
#[rustfmt::skip]
const LAUNCHERS: [&str; 28] = [
    "exec", "env", "nice", "nohup", "time", "timeout", "if", "then", "else", "do", "{", "sh", "bash", "dash", "zsh", "python",
    "node", "deno", "bun", "tsx", "npx", "uv", "run", "ruby", "perl", "php", "java", "source",
];

const SCRIPT_ENDINGS: [&str; 8] = [".sh", ".py", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl"];

/// Each is absolute, or starts with `~/`.
pub(super) fn named_in(line: &str) -> Vec<String> {
    let mut scripts = Vec::new();
    for command in line.split([';', '&', '|', '(', ')', '\n']) {
        let mut words = shlex::Shlex::new(command);
        let mut follows_long_option = false;
        while let Some(word) = words.next() {
            // It may be that option's value, as in `node --env-file FILE`.
            let is_value = follows_long_option && !SCRIPT_ENDINGS.iter().any(|ending| word.ends_with(ending));
            follows_long_option = word.starts_with("--") && !word.contains('=');
            if is_value {
                continue;
            }
            if word == "-c" {
                scripts.extend(named_in(&words.next().unwrap_or_default()));
                break;
            }
            let word = word.replacen("${HOME}/", "~/", 1).replacen("$HOME/", "~/", 1);
            let is_path = word.starts_with('/') || word.starts_with("~/");
            let name = word.rsplit('/').next().unwrap_or_default();
            let is_launcher = LAUNCHERS.contains(&name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.'));
            let is_option = word.starts_with(|c: char| c == '-' || c.is_ascii_digit()) || word.contains('=');
            let goes_on = is_launcher || word == "." || (is_option && !is_path);
            scripts.extend(is_path.then_some(word));
            if !goes_on {
                break;
            }
        }
    }
    scripts
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_scripts_of_a_line() {
        for (line, expected) in [
            ("/srv/agent --fast /srv/key", &["/srv/agent"][..]),
            ("'/my agents/run.sh'", &["/my agents/run.sh"]),
            ("A=/srv/key timeout 60 python3.12 -u \"$HOME/agent.py\" /srv/key", &["~/agent.py"]),
            ("/venv/bin/python ~/agent.py", &["/venv/bin/python", "~/agent.py"]),
            ("cd src && uv run /srv/agent.py 2>&1 | tee /srv/log", &["/srv/agent.py"]),
            ("bash -c '/srv/agent --fast'", &["/srv/agent"]),
            (". ~/.cargo/env && source /venv/bin/activate", &["~/.cargo/env", "/venv/bin/activate"]),
            ("node --env-file /srv/key --no-warnings /srv/agent.js", &["/srv/agent.js"]),
            ("cat /srv/key", &[]),
            ("python3 < /srv/key", &[]),
            ("python3 agent.py /srv/key", &[]),
            ("./agent", &[]),
        ] {
            assert_eq!(super::named_in(line), expected, "{line}");
        }
    }
}
