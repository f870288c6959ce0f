//! Writes the fixtures. It is compiled only in the last release's sources, by `cargo xtask fixtures`.

#![allow(dead_code, unused_imports)]

#[path = "../scenarios/harness.rs"]
mod harness;
#[path = "../runner/rig.rs"]
mod rig;
mod runner_stories;
mod session_stories;
#[path = "../scenarios/release_1_0/stories.rs"]
mod stories_of_1_0;
mod under_way;

use std::path::PathBuf;

use rig::*;
use runner_stories::{HOST, host_of};
use rusqlite::Connection;
use rusqlite::types::Value as Cell;

fn save(name: &str, content: &str) {
    let folder = PathBuf::from(std::env::var_os("FIXTURES").unwrap());
    std::fs::write(folder.join(name), format!("{content}\n")).unwrap();
}

fn save_json(name: &str, content: &Value) {
    save(name, &serde_json::to_string_pretty(content).unwrap());
}

#[test]
fn sessions() {
    fastrand::seed(1);
    let told = session_stories::tell_all();
    save_json("session-answers.json", &told.answers.into());
    save("session-markers.txt", &told.markers.join("\n"));
}

#[test]
fn runner() {
    fastrand::seed(1);
    save_json("runner-answers.json", &runner_stories::answers());
    save("runner-markers.txt", &runner_stories::markers().join("\n"));
}

/// What is on the disk while a runner works is what it leaves if it is killed.
#[test]
fn work_under_way() {
    fastrand::seed(1);
    let mut left = None;
    runner_stories::with_work_under_way(|rig, github, machine| {
        let database = Connection::open(machine.home.path().join("data.db")).unwrap();
        database.execute_batch("BEGIN").unwrap();
        left = Some((dump(&database).replace(&host_of(rig), HOST), under_way::describe_forge(github)));
    });
    let (database, forge) = left.unwrap();
    save("under-way.sql", &database);
    save_json("under-way-forge.json", &forge);

    let (rig, machine) = under_way::restore(&database, &forge);
    save_json("under-way-answers.json", &under_way::views(&rig, &machine));
}

/// As text, since Hermes refuses to install a plugin with a binary file in it.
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
        other => panic!("format 2 has no {other:?}"),
    };
    let mut lines = vec![format!("PRAGMA user_version = {};", literal(&rows("PRAGMA user_version")[0][0]))];
    for object in rows("SELECT type, name, sql FROM sqlite_schema WHERE name NOT LIKE 'sqlite_%'") {
        let [Cell::Text(kind), Cell::Text(name), Cell::Text(sql)] = object.as_slice() else { unreachable!() };
        lines.push(format!("{sql};"));
        if kind == "table" {
            // The keys of the forge's cached answers are digests of this run's port, so nothing would find them again.
            let filter = if name == "cache" { r#"WHERE value NOT LIKE '{"etag":%'"# } else { "" };
            for row in rows(&format!("SELECT * FROM {name} {filter}")) {
                let values: Vec<_> = row.iter().map(literal).collect();
                lines.push(format!("INSERT INTO {name} VALUES ({});", values.join(", ")));
            }
        }
    }
    lines.join("\n")
}
