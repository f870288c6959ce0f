//! The runner against the forges as they really are: their tokens, their CI and their branch rules.

use std::sync::Arc;

use crate::rig::*;

on_each_forge!(a_commit_has_the_no_reply_address_of_the_tokens_account);

fn a_commit_has_the_no_reply_address_of_the_tokens_account(site: Arc<dyn Site>) {
    let rig = Rig::on(site, 1);
    rig.machine("echo 1 >a", json!({})).once();
    let address = rig.git(&format!("log -1 --format=%ae origin/{BRANCH}"));
    if rig.is_on_gitea() {
        // The server's own name for itself is not the host that we call.
        assert_eq!(address, "hermes-bot@noreply.localhost");
    } else {
        assert!(address.ends_with("+hermes-bot@users.noreply.127.0.0.1"), "{address}");
    }
}

#[test]
#[ignore = "needs Gitea, which `cargo xtask test` finds or installs"]
fn gitea_knows_whose_the_commit_is() {
    let site = Arc::new(GiteaSite::of_user());
    let rig = Rig::on(site.clone(), 1);
    rig.machine("echo 1 >a", json!({})).once();
    assert_eq!(site.get(&format!("~/git/commits/{}", site.head_of(2)))["author"]["login"], BOT);
}
