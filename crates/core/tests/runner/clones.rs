//! A workspace is an ordinary clone, and the user's git settings change no result.

use crate::rig::*;

on_each_forge!(a_workspace_has_the_tags_the_base_and_the_forges_address);

fn a_workspace_has_the_tags_the_base_and_the_forges_address(site: Arc<dyn Site>) {
    let rig = Rig::on(site, 1);
    rig.git("tag -am First v1.0 origin/main; git push -q origin v1.0");
    let verify =
        "git describe --tags | grep v1.0 && git diff --stat main origin/HEAD && git remote get-url origin >$S/url";
    assert_has(rig.machine("touch a", json!({"verify_command": verify})).once(), &["1 pull request opened"]);
    assert_eq!(rig.sh("cat $S/url"), rig.clone_url());
}

#[test]
fn the_users_git_settings_change_nothing() {
    let has_settings = is_in_own_process(|test, home| {
        let config = "[url \"ssh://git@127.0.0.1:1/\"]\ninsteadOf = http://127.0.0.1:\n\
            [core]\nautocrlf = true\nfileMode = false\nsymlinks = false\n[clone]\ndefaultRemoteName = upstream\n\
            [diff]\nnoprefix = false\n[merge]\ndefault = union\n[http]\nextraHeader = Authorization: Basic Og==\n";
        std::fs::write(home.join(".gitconfig"), config).unwrap();
        std::fs::create_dir_all(home.join(".config/git")).unwrap();
        std::fs::write(home.join(".config/git/ignore"), "*.sh\n").unwrap();
        std::fs::write(home.join(".config/git/attributes"), "* text eol=crlf\n").unwrap();
        test.env("HOME", home).env_remove("XDG_CONFIG_HOME");
    });
    if !has_settings {
        return;
    }
    let (rig, _) = Rig::on_github(1);
    rig.commit("main", "echo old >a");
    let script = r"echo new >a; git stash -q; git stash pop -q; printf 'x\r\n' >run.sh; chmod +x run.sh; ln -s a link";
    assert_has(rig.machine(script, json!({})).once(), &["1 pull request opened"]);
    let listed = rig.git(&format!("ls-tree --format='%(objectmode) %(objectsize) %(path)' origin/{BRANCH}"));
    assert_eq!(listed, "100644 4 a\n120000 1 link\n100755 3 run.sh");
}

#[test]
fn the_users_proxy_is_kept() {
    let has_proxy = is_in_own_process(|test, home| {
        std::fs::write(home.join(".gitconfig"), "[include]\npath = more\n").unwrap();
        std::fs::write(home.join("more"), "[http]\nproxy = http://127.0.0.1:1\n").unwrap();
        test.env("HOME", home).env_remove("no_proxy").env_remove("NO_PROXY");
    });
    if has_proxy {
        let (rig, _) = Rig::on_github(0);
        assert_has(rig.machine("", json!({})).run(&["doctor"]).1, &["FAIL  runner", "port 1 "]);
    }
}

/// A rig whose base has a private repository on the same forge as its submodule `library`, and a rig on that.
fn with_submodule(address: impl Fn(&GiteaSite) -> String) -> (Rig, Rig) {
    let site = Arc::new(GiteaSite::of_user());
    let library = Rig::on(site.clone(), 0);
    library.commit("main", "echo 1 >version");
    library.make_private();
    let rig = Rig::on(Arc::new(GiteaSite::of_user()), 1);
    let (commit, address) = (library.git("rev-parse origin/main"), address(&site));
    rig.commit(
        "main",
        &format!(
            "git config -f .gitmodules submodule.library.path library
            git config -f .gitmodules submodule.library.url {address}
            mkdir library; git update-index --add --cacheinfo 160000,{commit},library"
        ),
    );
    (rig, library)
}

fn relative(site: &GiteaSite) -> String {
    format!("../{}.git", site.repo.split_once('/').unwrap().1)
}

#[test]
#[ignore = "needs Gitea"]
fn a_private_submodule_on_the_same_forge_is_there() {
    let addresses: [fn(&GiteaSite) -> String; 3] =
        [relative, |site| site.clone_url(), |site| format!("git@127.0.0.1:{}.git", site.repo)];
    for address in addresses {
        let (rig, _) = with_submodule(address);
        let settings =
            json!({"setup_command": "git submodule update --init", "verify_command": "grep 1 library/version"});
        let machine = rig.machine("cp library/version a", settings);
        assert_has(machine.once(), &["1 pull request opened"]);
        assert_eq!(rig.git(&format!("diff --name-only origin/main origin/{BRANCH}")), "a");
        assert!(!machine.run(&["doctor"]).1.contains("submodule"));
    }
}

#[test]
#[ignore = "needs Gitea"]
fn a_submodule_may_be_moved_to_a_published_commit_and_not_be_edited() {
    for (script, told) in [
        ("echo 2 >library/version", "`library` is a submodule"),
        ("touch library/new", "`library` is a submodule"),
        ("git -C library commit -q --allow-empty -m Mine", "`library` is a submodule"),
        ("git config -f .gitmodules submodule.library.url ../other.git", "`.gitmodules` is a protected path"),
        ("touch .lfsconfig", "`.lfsconfig` is a protected path"),
    ] {
        let (rig, _) = with_submodule(relative);
        let machine = rig.machine(&format!("touch a; {script}"), json!({"protected_paths": []}));
        assert_has(machine.once(), &["0 pull requests opened", "1 paused"]);
        assert_has(rig.last_posted(1), &[told]);
    }
    let (rig, library) = with_submodule(relative);
    library.commit("main", "echo 2 >version");
    rig.machine("git -C library checkout -q origin/main", json!({})).once();
    assert_eq!(rig.git(&format!("rev-parse origin/{BRANCH}:library")), library.git("rev-parse origin/main"));
}

#[test]
#[ignore = "needs Gitea"]
fn a_submodule_that_cannot_be_fetched_is_named_and_stops_nothing() {
    for address in ["../no-such-repository.git", "file:///no/such/folder"] {
        let (rig, _) = with_submodule(|_| address.into());
        let machine = rig.machine("touch a", json!({}));
        assert_has(machine.once(), &["1 pull request opened"]);
        assert_has(machine.run(&["doctor"]).1, &["the submodule `library`"]);
    }
}

fn with_lfs(issues: u32) -> Rig {
    let rig = Rig::on(Arc::new(GiteaSite::of_user()), issues);
    rig.git("lfs install --local; git config lfs.locksverify false");
    rig.commit("main", "git lfs track '*.png'; echo old picture >old.png");
    rig.make_private();
    rig
}

#[test]
#[ignore = "needs Gitea"]
fn lfs_files_go_both_ways() {
    let rig = with_lfs(1);
    let script = "grep 'old picture' old.png || exit 1
        if [ $RUN = 0 ]; then echo new picture >logo.png; head -c 11000000 /dev/zero >large.png; exit 1; fi
        grep 'new picture' logo.png && echo x >old.png && git checkout old.png && touch a";
    let settings = json!({"max_attempts": 1, "verify_command": "grep 'old picture' old.png"});
    rig.machine(script, settings.clone()).once();
    rig.unlabel(1, PAUSED);
    let other = rig.machine(script, settings);
    assert_has(other.once(), &["1 pull request opened"]);
    rig.run_until_merged(&other, 2);
    assert_has(rig.show("main", "logo.png"), &["oid sha256:"]);
    assert_eq!(rig.git("checkout -qf --detach origin/main; cat logo.png; wc -c <large.png"), "new picture\n11000000");
}

#[test]
#[ignore = "needs Gitea"]
fn an_lfs_file_with_a_secret_or_with_no_content_is_not_pushed() {
    let rig = with_lfs(2);
    let script = format!(
        "if [ $N = 1 ]; then echo {} >logo.png; else echo lost | git lfs pointer --file=/dev/stdin >logo.png; fi",
        rig.token_of(BOT)
    );
    assert_has(rig.machine(&script, json!({})).once(), &["0 pull requests opened", "2 paused"]);
    assert_has(rig.last_posted(1), &["`logo.png` has what looks like a secret key"]);
    assert_has(rig.last_posted(2), &["`logo.png` points to an LFS file that is not there"]);
}
