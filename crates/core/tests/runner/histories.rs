//! A property, with real git: whatever an agent and people do, the base ends as the base plus the agent's change, or a
//! person is asked and the work can be recovered.
//!
//! `SEEDS=500` runs that many, and `SEED=17` replays one. One in 25 runs on Gitea, where there is one.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;

use fastrand::Rng;

use crate::rig::*;

const USUAL_SEEDS: u64 = 12;

/// Each round edits a folder of its own, and each edit of `lines` has its own line. So the edits give the same files in
/// any order, and the expected result is simply all of them, made in a folder that git has no part in.
const FIRST_FILES: &str =
    "for D in r0 r1 r2; do mkdir -p $D/sub; seq 30 >$D/text; seq 40 70 >$D/sub/moved; echo $D >$D/doomed
    echo $D >$D/script; echo $D >$D/tool; chmod +x $D/tool; ln -s text $D/link; echo $D >$D/flat; done
    seq 200 >lines; echo first >hot; echo '*.tmp' >.gitignore";

/// `$D` is the round's folder, and `$L` its line.
const EDITS: [&str; 13] = [
    "echo more >>$D/text",
    "rm $D/doomed",
    "chmod +x $D/script",
    "chmod -x $D/tool",
    "rm $D/link; ln -s script $D/link",
    "ln -s /no/such/file $D/dangling",
    "mv $D/sub $D/renamed",
    "rm $D/flat; mkdir $D/flat; touch $D/flat/inside",
    r#"echo odd | tee -- "$D/-n *" "$D/ü 名" "$D/$(printf 'a\nb')" "$D/\"quoted\"" "$D/$(printf 'bad\377')" >/dev/null"#,
    r"printf 'a\0b\r\n' >$D/binary",
    "touch $D/empty",
    r#"sed "${L}s/.*/agent/" lines >draft; mv draft lines"#,
    "echo $D >$D/forced.tmp; [ ! -d .git ] || git add -f $D/forced.tmp",
];

/// What an agent does with git before its edits and after them, and whether it may then need a person.
const HABITS: [(&str, &str, bool); 14] = [
    ("true", "true", false),
    ("true", "git add -A", false),
    ("true", "git add -A; git commit -qm Mine", false),
    ("git checkout -qb mine", "git add -A; git commit -qm Mine; git commit -q --amend -m Better", false),
    ("true", "git stash -qu; git stash pop -q --index", false),
    ("true", "git add -A; git commit -q --amend -m Better", false),
    ("git reset -q --soft v1", "true", false),
    ("git checkout -q HEAD~2", "true", false),
    ("git checkout -q v1", "git add -A; git commit -qm Mine", false),
    ("git reset -q --hard v1", "true", false),
    ("git checkout -q feature", "true", false),
    ("git bisect start HEAD v1 >&2", "true", false),
    ("true", "git stash -qu", true),
    ("git checkout -qb side", "git add -A; git commit -qm Mine; git checkout -q -", true),
];

struct Story {
    rig: Rig,
    rng: Rng,
    method: &'static str,
    /// The shell lines that make the expected files: people's on the base, and those on the issue's branch.
    on_base: Vec<String>,
    on_branch: Vec<String>,
    /// Text that only the agent's work has.
    signs: Vec<String>,
    peoples_acts: u32,
    has_agent_edited_hot: bool,
    has_person_edited_hot: bool,
    is_purged: bool,
    has_person_committed: bool,
    has_person_rewritten: bool,
    has_put_work_aside: bool,
}

impl Story {
    fn new(seed: u64) -> Self {
        let is_on_gitea = seed % 25 == 9 && std::env::var_os("GITEA_BIN").is_some();
        let rig = if is_on_gitea { Rig::on(Arc::new(GiteaSite::of_user()), 1) } else { Rig::on_github(1).0 };
        rig.commit("main", &format!("rm -f README.md; {FIRST_FILES}"));
        rig.git("tag v1; git push -q origin v1 HEAD:refs/heads/feature");
        rig.commit("feature", "echo unreviewed >on-feature");
        rig.commit("main", "echo older >older");
        rig.commit("main", "echo names >customers.csv");
        rig.git("rev-parse HEAD >$S/to-purge");
        Self {
            rig,
            rng: Rng::with_seed(seed),
            method: ["squash", "merge", "rebase"][seed as usize % 3],
            on_base: vec![FIRST_FILES.into(), "echo older >older; echo names >customers.csv".into()],
            on_branch: Vec::new(),
            signs: Vec::new(),
            peoples_acts: 0,
            has_agent_edited_hot: false,
            has_person_edited_hot: false,
            is_purged: false,
            has_person_committed: false,
            has_person_rewritten: false,
            has_put_work_aside: false,
        }
    }

    /// Draws what a person does, as a shell line for their clone.
    fn persons_act(&mut self) -> String {
        self.peoples_acts += 1;
        let count = self.peoples_acts;
        let has_branch = self.rig.refs().contains(&BRANCH.into());
        match self.rng.u8(..10) {
            0..=2 => {
                let edit = format!("echo ann >ann{count}; sed '{count}0s/.*/ann/' lines >draft; mv draft lines");
                self.on_base.push(edit.clone());
                push_to("main", &edit)
            }
            3 if !self.has_person_edited_hot => {
                self.has_person_edited_hot = true;
                self.on_base.push("echo ann >hot".into());
                push_to("main", "echo ann >hot")
            }
            4 if !self.is_purged => {
                self.is_purged = true;
                self.on_base.push("rm customers.csv".into());
                "git checkout -qf --detach origin/main; git rebase -q --onto $(cat $S/to-purge)~ $(cat $S/to-purge)
                git push -qf origin HEAD:main"
                    .into()
            }
            5 if has_branch => {
                self.has_person_committed = true;
                self.on_branch.push(format!("echo ann >on-branch{count}"));
                push_to(BRANCH, &format!("echo ann >on-branch{count}"))
            }
            6 if has_branch => {
                self.has_person_committed = true;
                self.has_person_rewritten = true;
                let rewrite =
                    ["git commit -q --allow-empty --amend --no-edit", "git rebase -q origin/main"][self.rng.usize(..2)];
                format!(
                    "git checkout -qf --detach origin/{BRANCH}
                    if {rewrite}; then git push -qf origin HEAD:{BRANCH}; else git rebase --abort; fi"
                )
            }
            _ => "true".into(),
        }
    }

    /// Draws one run of the agent, and leaves it where the agent finds it.
    fn plan_round(&mut self, round: u32, ending: &str) {
        let sign = format!("work of round {round}");
        let mut edits = vec![format!("D=r{round} L=1{round}5; echo '{sign}' >$D/new")];
        edits.extend(EDITS.iter().filter(|_| self.rng.u8(..3) == 0).map(|edit| edit.to_string()));
        if round == 0 && self.rng.u8(..3) == 0 {
            self.has_agent_edited_hot = true;
            edits.push("echo agent >hot".into());
        }
        let (before, after, puts_aside) = HABITS[self.rng.usize(..HABITS.len())];
        // Git itself cannot stash a file that has become a folder.
        edits.retain(|edit| !(after.contains("stash") && edit.contains("mkdir $D/flat")));
        let edits = edits.join("\n");
        self.has_put_work_aside |= puts_aside;
        let meanwhile = as_ann(&self.persons_act());
        // Git would not move away from a conflict that has just been resolved.
        let [before, after] = [before, after].map(|habit| format!("if [ -z \"$HAD_CONFLICT\" ]; then {habit}; fi"));
        let script = format!("set -e; S=$1\n{before}\n{edits}\n{after}\n{meanwhile}\n{ending}");
        println!("round {round}: {script}");
        std::fs::write(self.rig.file("todo"), script).unwrap();
        self.on_branch.push(edits);
        self.signs.push(sign);
    }

    fn between_rounds(&mut self) {
        let act = self.persons_act();
        println!("a person: {act}");
        self.rig.sh(&act);
    }

    fn needs_person(&self) -> bool {
        let has_asked = self.rig.see(1).comments.last().is_some_and(|last| last.contains(r#""act":"asked""#));
        has_asked || self.rig.is_paused(1)
    }

    /// Otherwise the issue must be merged.
    fn may_need_person(&self) -> bool {
        let has_conflict = self.has_agent_edited_hot && self.has_person_edited_hot;
        let needs_new_history = self.is_purged || self.method != "squash";
        self.has_put_work_aside || self.has_person_committed && needs_new_history || self.is_purged && has_conflict
    }

    fn assert_base_is(&self, edits: &[String]) {
        let make = format!("rm -rf $S/expected; mkdir $S/expected; cd $S/expected\n{}", edits.join("\n"));
        let list = "git init -q; git add -Af; git ls-tree -r $(git write-tree)";
        assert_eq!(self.rig.git("ls-tree -r origin/main"), self.rig.sh(&format!("{make}\n{list}")));
    }

    fn assert_work_is_recoverable(&self, machines: &[Machine]) {
        let mut found = self.rig.git("log --remotes --patch --text -m");
        for folder in machines.iter().flat_map(Machine::kept) {
            let search = "git log --all --reflog --patch --text -m; cat r?/new 2>/dev/null || true";
            found += &self.rig.sh(&format!("cd \"{}\"; {search}", folder.display()));
        }
        for sign in &self.signs {
            assert!(found.contains(sign), "the {sign} is lost");
        }
    }

    /// Gives how it has ended.
    fn play(&mut self) -> &'static str {
        // Whatever it is started for, it resolves a conflict, and does what is planned.
        let agent = "if grep -q '^<<<<<<<' hot; then echo both >hot; export HAD_CONFLICT=1; fi
            if [ -f $S/todo ]; then mv $S/todo $S/doing; sh $S/doing $S; fi";
        let settings = json!({"merge_method": self.method, "max_attempts": 1, "verify_command": "test -f lines"});
        let machines = [(); 2].map(|()| self.rig.machine(agent, settings.clone()));
        let mut has_pull = false;
        for round in 0..self.rng.u32(1..=3) {
            let fails = round == 0 && self.rng.u8(..3) == 0;
            self.plan_round(round, if fails { "exit 1" } else { "true" });
            if has_pull {
                self.ask_for_change();
            }
            machines[self.rng.usize(..2)].once();
            if self.rig.file("todo").exists() {
                // A person was asked before the agent could start.
                self.signs.pop();
                break;
            }
            if fails {
                self.rig.unlabel(1, PAUSED);
            } else if self.needs_person() {
                break;
            }
            has_pull = !fails;
            self.between_rounds();
        }
        if !has_pull && !self.needs_person() {
            machines[0].once();
        }
        for _ in 0..6 {
            if self.needs_person() || self.rig.is_merged(2) {
                break;
            }
            self.rig.ci(2, "success");
            machines[self.rng.usize(..2)].once();
        }
        self.check_end(&machines)
    }

    fn ask_for_change(&self) {
        if self.rig.is_on_gitea() {
            // Its own clock has to reach another second.
            std::thread::sleep(std::time::Duration::from_secs(1));
        }
        self.rig.pass_time(1);
        self.rig.comment(2, "ann", "One more thing.");
        self.rig.pass_time(11);
    }

    fn check_end(&mut self, machines: &[Machine; 2]) -> &'static str {
        if self.rig.see(1).is_open {
            assert!(self.needs_person(), "it waits, and nobody is told");
            assert!(self.may_need_person(), "it could have been merged: {}", self.rig.last_posted(1));
            if !self.rig.file("todo").exists() {
                self.assert_base_is(&self.on_base);
            }
            self.assert_work_is_recoverable(machines);
            return "waits for a person";
        }
        let mut edits = [&self.on_base[..], &self.on_branch].concat();
        if self.has_agent_edited_hot && self.has_person_edited_hot {
            edits.push("echo both >hot".into());
        }
        self.assert_base_is(&edits);
        let history = self.rig.git("log --full-history --format=%s --name-only origin/main");
        assert!(!self.is_purged || !history.contains("customers.csv"), "the purged file is back in the history");
        // A commit that a person has amended or rebased is theirs, whatever its subject says.
        let has_saved_work = history.contains("Unfinished") || history.contains("Unverified");
        assert!(!has_saved_work || self.has_person_rewritten, "{history}");
        "merged"
    }
}

#[test]
fn the_base_ends_as_the_base_plus_the_agents_change() {
    let number_in = |variable| std::env::var(variable).ok().map(|text: String| text.parse::<u64>().unwrap());
    let seeds = number_in("SEED").map_or(0..number_in("SEEDS").unwrap_or(USUAL_SEEDS), |seed| seed..seed + 1);
    let next = Mutex::new(seeds.clone());
    let ends = Mutex::new(BTreeMap::<_, Vec<u64>>::new());
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                while let Some(seed) = { next.lock().unwrap().next() } {
                    let end = catch_unwind(AssertUnwindSafe(|| Story::new(seed).play())).unwrap_or("failed");
                    ends.lock().unwrap().entry(end).or_default().push(seed);
                }
            });
        }
    });
    let ends = ends.into_inner().unwrap();
    println!("seeds {seeds:?}: {:?}", ends.iter().map(|(end, seeds)| (end, seeds.len())).collect::<Vec<_>>());
    assert_eq!(ends.get("failed"), None, "SEED=n replays one");
}
