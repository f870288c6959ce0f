//! Writes the fixtures. It is compiled only in release 1.0's sources, by `cargo xtask fixtures`.

#![allow(dead_code)]

#[path = "../harness.rs"]
mod harness;
mod stories;

use std::path::PathBuf;

use harness::*;
use rusqlite::Connection;
use rusqlite::types::Value as Cell;

fn save(name: &str, content: String) {
    let folder = PathBuf::from(std::env::var_os("FIXTURES").unwrap());
    std::fs::write(folder.join(name), content + "\n").unwrap();
}

fn save_json(name: &str, content: Value) {
    save(name, serde_json::to_string_pretty(&content).unwrap());
}

#[test]
fn record() {
    fastrand::seed(1);
    let told = stories::tell_all();
    save_json("answers.json", told.answers.into());
    save("markers.txt", told.markers.join("\n"));

    let github = Scenario::with_issues(4);
    let profile = github.profile();
    stories::leave_work_under_way(&github, &profile);
    let views = json!({"claimed": profile.run_json(&["claimed"]), "usage": profile.run_json(&["usage"])});
    let issues: Vec<_> = (1..=4).map(|number| github.issue(number)).collect();
    let issues = issues.iter().map(|issue| {
        github.expect(issue.number, &vec!["…"; issue.comments.len()]);
        json!({"open": issue.is_open(), "labels": issue.labels, "comments": issue.comments})
    });
    let now = github.world(|world| world.now());
    save_json("under-way.json", json!({"now": now, "issues": issues.collect::<Value>(), "views": views}));
    let dump = dump(&Connection::open(profile.database()).unwrap());
    save("under-way.sql", dump.replace(&github.server.url, "http://sandbox"));
}

/// As text, since Hermes refuses to install a plugin with a binary file in it. The cache's keys change with the port.
fn dump(database: &Connection) -> String {
    let rows = |sql: &str| -> Vec<Vec<Cell>> {
        let mut query = database.prepare(sql).unwrap();
        let width = query.column_count();
        let rows = query.query_map([], |row| (0..width).map(|column| row.get(column)).collect());
        rows.unwrap().map(Result::unwrap).collect()
    };
    let literal = |cell: &Cell| match cell {
        Cell::Integer(number) => number.to_string(),
        Cell::Text(text) => format!("'{}'", text.replace('\'', "''")),
        Cell::Null => "NULL".into(),
        other => panic!("format 1 has no {other:?}"),
    };
    let mut lines = vec![format!("PRAGMA user_version = {};", literal(&rows("PRAGMA user_version")[0][0]))];
    for object in rows("SELECT type, name, sql FROM sqlite_schema WHERE name NOT LIKE 'sqlite_%'") {
        let [Cell::Text(kind), Cell::Text(name), Cell::Text(sql)] = object.as_slice() else { unreachable!() };
        lines.push(format!("{sql};"));
        if kind == "table" && name != "cache" {
            for row in rows(&format!("SELECT * FROM {name}")) {
                let values: Vec<_> = row.iter().map(literal).collect();
                lines.push(format!("INSERT INTO {name} VALUES ({});", values.join(", ")));
            }
        }
    }
    lines.join("\n")
}
