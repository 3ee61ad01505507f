use slabline::table::TABLE;

use crate::transcript::{Conversation, transcript};

#[test]
fn info_describes_a_row() {
    transcript(
        r#"
        COMMAND INFO nosuchcommand config|nosuch  => *[$-1, $-1]
        COMMAND INFO GET         => *[*["get", :2, *[+readonly, +fast], :1, :1, :1, *[+@read, +@string, +@fast], *[], ...
        COMMAND INFO mset        => *[*["mset", :-3, *[+write, +denyoom], :1, :-1, :2, ...
        HELLO 3
        COMMAND INFO del         => ...~[%["flags", ~[+RM, +delete], "begin_search", %["type", "index", "spec", %["index", :1]], ...
        COMMAND INFO del         => ..."find_keys", %["type", "range", "spec", %["lastkey", :-1, "keystep", :1, "limit", :0]]]], ~[]]]
        COMMAND INFO Config|Get  => *[*["config|get", :-3, ~[+admin, +noscript, +loading, +stale], :0, :0, :0, ...
        COMMAND INFO slowlog     => *[*["slowlog", :-2, ~[], :0, :0, :0, ~[+@slow], ~[], ~[], *[*["slowlog|get", ...
    "#,
    );
}

#[test]
fn the_whole_table_is_listed_in_both_protocols() {
    let mut conversation = Conversation::new();
    let count = conversation.run("COMMAND COUNT").int() as usize;
    for hello in ["HELLO 2", "HELLO 3"] {
        conversation.play(hello);
        let lens = ["COMMAND", "COMMAND INFO", "COMMAND DOCS", "COMMAND LIST"]
            .map(|request| conversation.run(request).items().len());
        assert_eq!(lens, [count, count, 2 * count, TABLE.id_count()]);
    }
}

#[test]
fn list_filters_by_pattern_or_category() {
    transcript(
        r#"
        COMMAND LIST FILTERBY PATTERN SLOWLOG|?E?  => *["slowlog|get", "slowlog|len"]
        COMMAND LIST filterby aclcat CONNECTION    => *[..."ping", ...
        COMMAND LIST FILTERBY ACLCAT nosuch        => *[]
        COMMAND LIST FILTERBY MODULE json          => *[]
        COMMAND LIST FILTERBY colour red           => -ERR syntax error
        COMMAND LIST FILTERBY PATTERN              => -ERR syntax error
    "#,
    );
}

#[test]
fn getkeys_picks_out_the_keys() {
    transcript(
        r#"
        COMMAND GETKEYS MSET k1 v1 k2 v2        => *["k1", "k2"]
        COMMAND GETKEYS memory usage k          => *["k"]
        COMMAND GETKEYS ECHO x                  => -ERR The command has no key arguments
        COMMAND GETKEYS nosuch k                => -ERR Invalid command specified
        COMMAND GETKEYS GET a b                 => -ERR Invalid number of arguments specified for command
        COMMAND GETKEYSANDFLAGS DEL a b         => *[*["a", *[+RM, +delete]], *["b", *[+RM, +delete]]]
        COMMAND GETKEYSANDFLAGS SET k get       => *[*["k", *[+OW, +update]]]
        COMMAND GETKEYSANDFLAGS SET k v GET     => *[*["k", *[+RW, +access, +update]]]
        COMMAND GETKEYSANDFLAGS SET k v IFEQ x  => *[*["k", *[+RW, +update]]]
    "#,
    );
}

#[test]
fn docs_give_argument_trees() {
    transcript(
        r#"
        HELLO 3
        COMMAND DOCS nosuch   => %[]
        COMMAND DOCS time     => %["time", %["summary", "...", "since", "2.6.0", "group", "server"]]
        COMMAND DOCS mset     => ..."arguments", *[%["name", "key-value", "type", "block", "flags", ~[+multiple], "arguments", *[...
        COMMAND DOCS mset     => ...%["name", "key", "type", "key", "display_text", "key", "key_spec_index", :0], %["name", "value", ...
        COMMAND DOCS memory   => ..."subcommands", %["memory|usage", ..."type", "integer", ..."token", "SAMPLES", "flags", ~[+optional]]...
    "#,
    );
}

#[test]
fn help_lists_every_subcommand() {
    transcript(
        r#"
        slowlog help  => *[+SLOWLOG <subcommand> [<arg> [value] [opt] ...]. Subcommands are:, +GET [count], +    Returns...
        slowlog help  => ..., +LEN, +    Counts..., +RESET, +    Forgets..., +HELP, +    Lists these subcommands.]
        CLIENT HELP   => *[+CLIENT <subcommand>...
        COMMAND HELP  => *[+COMMAND <subcommand>...
        CONFIG HELP   => *[+CONFIG <subcommand>...
        MEMORY HELP   => *[+MEMORY <subcommand>...
    "#,
    );
}
