//! Logging clients in, and holding them to their users' rules.

use std::sync::Arc;

use super::denials::{Incident, Reason, kept};
use super::patterns::Access;
use super::selector::Denial;
use super::{User, Users};
use crate::commands::{describe_client, describe_waiting_client};
use crate::config::UserField;
use crate::engine::{Client, Context, Mode, Server, Session, Topic};
use crate::error::{Error, Outcome};
use crate::table::Command;

const WRONG_PASSWORD: Error = Error::fixed("WRONGPASS invalid username-password pair or user is disabled.");

impl Session {
    fn set_user(&mut self, user: Arc<User>) {
        self.mode.set(Mode::RESTRICTED, user.is_restricted());
        self.user = Some(user);
    }

    /// Makes it the default user's, as a new connection is.
    pub fn log_out(&mut self, users: &Users) {
        self.set_user(users.default_user().clone());
        self.mode.set(Mode::UNAUTHENTICATED, users.require_login());
    }

    pub fn user_name(&self) -> &[u8] {
        self.user.as_ref().map_or(b"(superuser)", |user| &user.name)
    }

    /// Its user, unless that may do everything.
    #[inline(always)]
    fn restricted_user(&self) -> Option<&User> {
        self.user.as_deref().filter(|_| self.mode.contains(Mode::RESTRICTED))
    }

    /// Whether its user's rules allow a request of the right length. A denial is not recorded.
    #[inline(never)]
    pub fn may_run(&self, command: &Command, request: &[&[u8]]) -> bool {
        self.restricted_user().is_none_or(|user| {
            user.root.plainly_allows(command, request) || user.check(command, request).is_ok()
        })
    }

    /// Whether a request may go on to read keys that it does not name.
    pub fn may_read_any_key(&self, command: &Command, request: &[&[u8]]) -> bool {
        self.restricted_user().is_none_or(|user| {
            user.all_selectors().any(|selector| {
                selector.keys.include(b"*", Access::READ) && selector.check(command, request).is_ok()
            })
        })
    }
}

impl Denial {
    fn object<'a>(self, command: &Command, request: &[&'a [u8]]) -> &'a [u8] {
        if self.reason == Reason::Command { command.name.as_bytes() } else { request[self.position] }
    }

    /// In full, for an administrator.
    pub fn explain(self, user: &[u8], command: &Command, request: &[&[u8]]) -> Vec<u8> {
        let verb = if self.reason == Reason::Command { "run" } else { "access" };
        let (middle, end) =
            (format!(" has no permissions to {verb} the '"), format!("' {}", self.reason.name()));
        [b"User ", user, middle.as_bytes(), self.object(command, request), end.as_bytes()].concat()
    }
}

/// How a request reached the dispatcher, which decides the words of its denial.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Route {
    Direct,
    Exec,
    Script,
}

impl Context<'_> {
    /// A failure is counted and logged under `command_name`, and leaves the client as it was.
    pub fn log_in(&mut self, command_name: &[u8], user: &[u8], password: &[u8]) -> Outcome {
        let Some(user) = self.server.config.users.authenticate(user, password) else {
            self.record_denial(Reason::Login, self.route(), command_name, user);
            return Err(WRONG_PASSWORD);
        };
        self.session.set_user(user.clone());
        self.session.mode -= Mode::UNAUTHENTICATED;
        Ok(())
    }

    /// Refuses what the client's user may not do, whether it is sent, queued, run by `EXEC` or unblocked.
    #[inline(always)]
    pub fn authorize(&mut self, command: &Command, request: &[&[u8]]) -> Outcome {
        if !self.session.mode.contains(Mode::RESTRICTED) || self.session.may_run(command, request) {
            return Ok(());
        }
        self.refuse(command, request, self.route())
    }

    /// The same for a script's call.
    #[inline(always)]
    pub fn authorize_for_script(&mut self, command: &Command, request: &[&[u8]]) -> Outcome {
        if !self.session.mode.contains(Mode::RESTRICTED) || self.session.may_run(command, request) {
            return Ok(());
        }
        self.refuse(command, request, Route::Script)
    }

    /// Refuses a protected command that the config has not enabled for this client, whoever its user is.
    #[cold]
    pub fn check_exposure(&self, command: &Command) -> Outcome {
        let config = &self.server.config;
        let (name, exposure) = if command.name.starts_with("module") {
            ("module", config.enable_module_command)
        } else {
            ("debug", config.enable_debug_command)
        };
        if exposure.allows(self.session.peer.is_local) {
            return Ok(());
        }
        Err(Error::new(format!(
            "ERR {} command not allowed. If the enable-{name}-command option is set to \"local\", you can run it \
             from a local connection, otherwise you need to set this option in the configuration file, and then \
             restart the server.",
            name.to_uppercase()
        )))
    }

    fn route(&self) -> Route {
        let is_in_exec =
            self.is_nested() && self.session.last_command.is_some_and(|last| last.name == "exec");
        if is_in_exec { Route::Exec } else { Route::Direct }
    }

    #[cold]
    fn refuse(&mut self, command: &Command, request: &[&[u8]], route: Route) -> Outcome {
        let verdict = self.session.restricted_user().map_or(Ok(()), |user| user.check(command, request));
        verdict.map_err(|denial| self.deny(denial, command, request, route))
    }

    /// Records a denial, and gives its error.
    #[cold]
    fn deny(&mut self, denial: Denial, command: &Command, request: &[&[u8]], route: Route) -> Error {
        let user = self.session.user_name().to_vec();
        self.record_denial(denial.reason, route, denial.object(command, request), &user);
        let lead = match route {
            Route::Direct => "NOPERM ",
            Route::Script => "ERR ACL failure in script: ",
            Route::Exec => {
                "NOPERM ACLs rules changed between the moment the transaction was accumulated and the EXEC \
                 call. This command is no longer allowed for the following reason: no permission to "
            }
        };
        let cause = match (route, denial.reason) {
            (Route::Exec, Reason::Key) => "touch the specified keys".into(),
            (Route::Exec, Reason::Channel) => "access one of the channels used as arguments".into(),
            (Route::Exec, _) => "execute the command or subcommand".into(),
            (_, Reason::Command) => denial.explain(&user, command, request),
            (_, reason) => format!("No permissions to access a {}", reason.name()).into(),
        };
        Error::quoting(lead, &cause, "")
    }

    fn record_denial(&mut self, reason: Reason, route: Route, object: &[u8], user: &[u8]) {
        let context = match route {
            Route::Direct if !self.session.mode.contains(Mode::MULTI) => "toplevel",
            Route::Direct | Route::Exec => "multi",
            Route::Script => "lua",
        };
        let incident = Incident { reason, context, object: kept(object), user: kept(user) };
        let client = describe_client(self);
        self.server.note_denial(incident, &client);
    }

    /// Brings all clients under the config's users, after those have changed.
    pub fn apply_users(&mut self) {
        let sessions = self.server.clients.iter().map(|client| &client.session);
        let outdated = sessions.filter(|session| self.server.has_outdated_user(session));
        for key in outdated.map(|session| session.key).collect::<Vec<_>>() {
            let Some(mut client) = self.server.clients.check_out(key) else { continue };
            let may_stay = self.server.renew_user(&mut client.session);
            self.server.clients.check_in(client);
            if !may_stay {
                self.server.clients.kill(key);
            }
        }
        if self.server.has_outdated_user(self.session) && !self.server.renew_user(self.session) {
            self.session.mode |= Mode::CLOSING;
        }
    }
}

impl Server {
    /// Follows `tls-auth-clients-user`, once a handshake is done. A client that it does not log in stays as it was.
    #[cold]
    pub fn log_in_by_certificate(&mut self, client: &mut Client, name: &[u8]) {
        if self.config.tls.user_field == UserField::Off || name.is_empty() {
            return;
        }
        if let Some(user) = self.config.users.certified(name) {
            client.session.set_user(user.clone());
            client.session.mode -= Mode::UNAUTHENTICATED;
        } else {
            let (reason, object) = (Reason::Certificate, kept(b""));
            let incident = Incident { reason, context: "toplevel", object, user: kept(name) };
            self.note_denial(incident, &describe_waiting_client(client, self));
        }
    }

    fn note_denial(&mut self, incident: Incident, client: &[u8]) {
        self.stats.denials[incident.reason as usize] += 1;
        self.denials.record(incident, client.trim_ascii_end(), self.now_ms(), self.config.acllog_max_len);
    }

    fn has_outdated_user(&self, session: &Session) -> bool {
        let is_current =
            |user| self.config.users.get(session.user_name()).is_some_and(|it| Arc::ptr_eq(it, user));
        session.user.as_ref().is_some_and(|user| !is_current(user))
    }

    /// False if the client must go: its user is gone, or has lost a channel to which it has subscribed.
    fn renew_user(&self, session: &mut Session) -> bool {
        let Some(user) = self.config.users.get(session.user_name()) else {
            // The rest of a transaction still runs, and may do nothing.
            session.set_user(Arc::new(User::new(session.user_name(), false)));
            return false;
        };
        session.set_user(user.clone());
        Topic::ALL.into_iter().all(|topic| {
            let names = self.pubsub.registry(topic).names_of(session.key);
            names.iter().all(|name| user.all_selectors().any(|selector| selector.allows_channel(topic, name)))
        })
    }
}
