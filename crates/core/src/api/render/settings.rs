//! `hermes issues config`.

use rules::settings::editing::Stored;
use rules::text;
use serde_json::Value;

use crate::app::config::Setting;

const VALUE_LIMIT: usize = 2000;

pub fn settings(stored: &[Stored]) -> String {
    if stored.is_empty() {
        return "Every setting has its default.".into();
    }
    let width = stored.iter().map(|setting| setting.key.len()).max().unwrap_or(0);
    let mut lines = Vec::new();
    for of_one_queue in stored.chunk_by(|a, b| a.queue == b.queue) {
        lines.extend(of_one_queue[0].queue.as_ref().map(|name| format!("\nQueue {}", text::line(name, 60))));
        lines.extend(of_one_queue.iter().map(|it| format!("{:width$}  {}", it.key, shown(&it.value))));
    }
    lines.join("\n").trim_start().into()
}

pub fn setting(Setting { key, value, default, meaning }: &Setting) -> String {
    let default = shown(&Value::from(*default));
    match value {
        Some(value) => format!("{key}: {}\n{meaning}. The default is {default}.", shown(value)),
        None => format!("{key}: {default} (the default)\n{meaning}."),
    }
}

fn shown(value: &Value) -> String {
    let line = text::line(&value.as_str().map_or_else(|| value.to_string(), Into::into), VALUE_LIMIT);
    if line.is_empty() { "empty".into() } else { line }
}
