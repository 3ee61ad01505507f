//! The commands and ACL categories that Redis 8.8, its bundled modules or Valkey 9.1 have, and Slabline lacks.
//! A config may name them, to no effect. Any other unknown name is refused, since it may be a slip that would
//! leave a real command allowed.

const COMMANDS: &str = "\
    arcount ardel ardelrange arget argetrange argrep arinfo arinsert arlastitems arlen armget armset arnext arop \
    arring arscan arseek arset \
    vadd vcard vdim vemb vgetattr vinfo vismember vlinks vrandmember vrange vrem vsetattr vsim \
    hotkeys hotkeys|get hotkeys|help hotkeys|reset hotkeys|start hotkeys|stop \
    cluster|migration cluster|slot-stats cluster|syncslots trimslots xcfgset xidmprecord xnack \
    client|capa client|import-source clusterscan cluster|cancelslotmigrations cluster|flushslot \
    cluster|getslotmigrations cluster|migrateslots delifeq script|show \
    commandlog commandlog|get commandlog|help commandlog|len commandlog|reset \
    bf.debug";

/// How the commands of the modules begin.
const MODULE_PREFIXES: &str = "cf. cms. ft. _ft. json. search. tdigest. timeseries. topk. ts.";

const CATEGORIES: &str = "array cms cuckoo json search tdigest timeseries topk";

/// For a name in lower case, with a bar before any subcommand.
pub fn is_command(name: &[u8]) -> bool {
    let is_name_byte = |byte: &u8| byte.is_ascii_alphanumeric() || b"._|".contains(byte);
    let is_of_module = MODULE_PREFIXES.split(' ').any(|prefix| name.starts_with(prefix.as_bytes()));
    is_listed(COMMANDS, name) || (is_of_module && name.iter().all(is_name_byte))
}

pub fn is_category(name: &[u8]) -> bool {
    is_listed(CATEGORIES, name)
}

fn is_listed(names: &str, name: &[u8]) -> bool {
    names.split(' ').any(|listed| listed.as_bytes() == name)
}

#[cfg(test)]
#[test]
fn nothing_that_slabline_has_is_listed() {
    assert_eq!(super::TABLE.all().map(|command| command.name).find(|name| is_command(name.as_bytes())), None);
    assert!(!super::flags::category::NAMES.iter().any(|(_, name)| is_category(name.as_bytes())));
}
