//! What the AOF and replicas get for a command.

use crate::transcript::Conversation;

/// What `request` adds to the AOF after `setup`, whose effects select the database.
fn effects_of(setup: &str, request: &str) -> Vec<String> {
    let mut conversation = Conversation::new();
    conversation.play(setup);
    let start = conversation.logged().len();
    conversation.play(request);
    conversation.logged().split_off(start)
}

#[test]
fn a_stored_sort_is_logged_as_its_result() {
    let setup = "RPUSH l b c a\nSET old 1";
    assert_eq!(
        effects_of(setup, "SORT l BY missing:* ALPHA LIMIT 0 2 STORE to"),
        ["MULTI", "DEL to", "RPUSH to b c", "EXEC"]
    );
    assert_eq!(effects_of(setup, "SORT missing STORE old"), ["DEL old"]);
    assert_eq!(effects_of(setup, "SORT missing STORE to"), [""; 0]);
}

#[test]
fn a_stored_search_of_places_is_logged_as_its_result() {
    let setup = "GEOADD g 13.361389 38.115556 a 15.087269 37.502669 b";
    for request in
        ["GEOSEARCHSTORE to g FROMMEMBER a BYRADIUS 900 km COUNT 1", "GEORADIUSBYMEMBER g a 1 km STORE to"]
    {
        assert_eq!(effects_of(setup, request), ["MULTI", "DEL to", "ZADD to 3479099956230698 a", "EXEC"]);
    }
    assert_eq!(effects_of(setup, "GEORADIUS g 0 0 1 km STORE to"), [""; 0]);
}

/// Going through the journal again for each key would make this test seem to hang.
#[test]
fn a_command_with_many_effects_reads_the_journal_once() {
    const KEYS: usize = 400_000;
    let mut conversation = Conversation::new();
    conversation.play("b> BLPOP list 0 =>");
    let pairs = (0..KEYS).flat_map(|number| [number.to_string(), "v".into()]);
    let start = ["MSETEX".into(), KEYS.to_string()].into_iter();
    conversation.call("a", &Vec::from_iter(start.chain(pairs).chain(["EX".into(), "100".into()])));
    conversation.play(&format!("@restart\nDBSIZE => :{KEYS}"));
}
