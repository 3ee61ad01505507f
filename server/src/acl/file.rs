//! Users in files: the `user` lines of the config, or the ACL file.

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::path::Path;

use super::{User, Users};
use crate::config::{
    Config, check_encoding, lines, os_message, read_text, replace_file, without_byte_order_mark,
};

/// Gathers the users that a file declares.
pub struct Declarations {
    pub users: Users,
    names: BTreeSet<Vec<u8>>,
    has_all_channels: bool,
}

impl Declarations {
    /// Unless it is declared, the default user may do everything, and `requirepass` is its password.
    pub fn new(config: &Config) -> Self {
        let mut users = Users::default();
        users.set_default_password(&config.requirepass);
        Self { users, names: BTreeSet::new(), has_all_channels: config.grants_all_channels() }
    }

    /// Takes the words after `user`.
    pub fn add(&mut self, words: &[&[u8]]) -> Result<(), String> {
        let (name, rules) = words.split_first().ok_or("a user name must follow")?;
        User::check_name(name)?;
        if !self.names.insert(name.to_vec()) {
            return Err(format!("Duplicate user '{}' found", name.escape_ascii()));
        }
        let user = User::new(name, self.has_all_channels).with_rules(rules, self.has_all_channels);
        self.users.insert(user.map_err(|error| error.describe())?);
        Ok(())
    }
}

impl Config {
    /// The users of an ACL file, or the first thing that is wrong with it. Its words have no quoting.
    pub fn read_users(&self, file: &Path) -> Result<Users, String> {
        let name = file.display();
        let text = File::open(self.dir.join(file))
            .and_then(read_text)
            .map_err(|error| format!("Error loading ACLs, opening file '{name}': {}", os_message(&error)))?;
        check_encoding(&text).map_err(|problem| format!("{name}: {problem}"))?;
        let mut declarations = Declarations::new(self);
        for (index, line) in lines(without_byte_order_mark(&text)).enumerate() {
            let words: Vec<_> = line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty()).collect();
            let added = match words[..] {
                [] | [[b'#', ..], ..] => Ok(()),
                [keyword, ..] if keyword.eq_ignore_ascii_case(b"user") => declarations.add(&words[1..]),
                _ => Err("a line must start with the word user".into()),
            };
            added.map_err(|problem| format!("{name}:{}: {problem}", index + 1))?;
        }
        Ok(declarations.users)
    }

    pub fn write_users(&self, file: &Path) -> io::Result<()> {
        let text: Vec<_> = self.users.iter().flat_map(|user| user.line().into_iter().chain(*b"\n")).collect();
        // Through a symbolic link, it is the target that changes.
        let path = self.dir.join(file);
        replace_file(&path.canonicalize().unwrap_or(path), &text)
    }
}
