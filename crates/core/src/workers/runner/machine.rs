//! What the supervisor, its polls and its jobs all use of this machine.

use rules::settings::Queue;
use rules::text::KnownSecrets;
use secrecy::ExposeSecret;

use crate::engine::ForgeSession;
use crate::env::Env;
use crate::forge::Patience;
use crate::workshop::Workshop;

/// This machine's workshop and terminal.
#[derive(Clone, Copy)]
pub struct Machine<'m> {
    pub workshop: &'m dyn Workshop,
    /// Print nothing, as for `--json`.
    pub is_quiet: bool,
}

impl Machine<'_> {
    /// Prints a line with the time.
    pub fn say(&self, env: &Env<'_>, line: &str) {
        if !self.is_quiet {
            env.say(&format!("{} {line}", env.now().strftime("%H:%M:%SZ")));
        }
    }

    /// Every secret that must not be posted or pushed. They are read anew each time, since an agent's login is renewed
    /// while it works.
    pub fn secrets(&self, env: &Env<'_>, queue: &Queue) -> KnownSecrets {
        let mut secrets = self.workshop.secrets();
        if let Ok(session) = ForgeSession::open(env, Patience::Tool)
            && let Some(token) = session.forge().scrubber().0
        {
            secrets.add(token.expose_secret());
        }
        let settings = &queue.runner;
        let commands =
            [&settings.wrapper_command, &settings.setup_command, &settings.verify_command, &settings.agent_command];
        commands.into_iter().chain([&settings.writer.args]).for_each(|command| secrets.add_assignments(command));
        secrets
    }

    /// `text` as others may read it, with no secret and none of this machine's paths. Call this before cutting a text,
    /// since half a secret is not recognised.
    pub fn public(&self, env: &Env<'_>, queue: &Queue, text: &str) -> String {
        self.secrets(env, queue).scrub(&self.workshop.without_paths(text))
    }
}
