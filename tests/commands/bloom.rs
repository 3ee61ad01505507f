use crate::transcript::{Conversation, transcript};

#[test]
fn a_filter_is_made_with_defaults_and_answers_in_either_protocol() {
    transcript(
        r#"
        BF.EXISTS f a          => :0
        BF.MEXISTS f a b       => *[:0, :0]
        BF.CARD f              => :0
        BF.INFO f              => -ERR not found
        BF.ADD f a             => :1
        BF.ADD f a             => :0
        BF.MADD f a b b ""     => *[:0, :1, :0, :1]
        BF.MEXISTS f a c ""    => *[:1, :0, :1]
        BF.CARD f              => :3
        TYPE f                 => +MBbloom--
        OBJECT ENCODING f      => "raw"
        SCAN 0 TYPE MBbloom--  => *["0", *["f"]]
        BF.INFO f              => *[+Capacity, :100, +Size, :..., +Number of filters, :1, +Number of items inserted, :3, +Expansion rate, :2]
        BF.INFO f items        => *[:3]
        BF.INFO f colour       => -Invalid information value
        BF.INFO f items size   => -ERR wrong number of arguments for \'bf.info\' command
        HELLO 3
        BF.ADD f c             => #true
        BF.EXISTS f d          => #false
        BF.INSERT f ITEMS c d  => *[#false, #true]
        BF.INFO f CAPACITY     => %[+Capacity, :100]
    "#,
    );
}

#[test]
fn bad_settings_are_refused_and_create_nothing() {
    transcript(
        r#"
        BF.RESERVE f x 1                             => -ERR bad error rate
        BF.RESERVE f nan 1                           => -ERR bad error rate
        BF.RESERVE f 0 1                             => -ERR error rate must be in the range (0.000000, 1.000000)
        BF.RESERVE f 1 1                             => -ERR error rate must be in the range ...
        BF.RESERVE f 0.1 x                           => -ERR bad capacity
        BF.RESERVE f 0.1 0                           => -ERR capacity must be in the range [1, 1073741824]
        BF.RESERVE f 0.1 9223372036854775807         => -ERR capacity must be in the range ...
        BF.RESERVE f 1e-300 1073741824               => -ERR Insufficient memory to create filter
        BF.RESERVE f 0.1 1 EXPANSION                 => -ERR no expansion
        BF.RESERVE f 0.1 1 EXPANSION x               => -ERR bad expansion
        BF.RESERVE f 0.1 1 EXPANSION 32769           => -ERR expansion must be in the range [0, 32768]
        BF.RESERVE f 0.1 1 NONSCALING EXPANSION 2    => -Nonscaling filters cannot expand
        BF.RESERVE f 0.1 1 NOSUCH                    => -ERR syntax error
        BF.INSERT f ERROR 2 ITEMS a                  => -Bad error rate
        BF.INSERT f CAPACITY -1 ITEMS a              => -Bad capacity
        BF.INSERT f EXPANSION -1 ITEMS a             => -Bad expansion
        BF.INSERT f NOSUCH ITEMS a                   => -Unknown argument received
        BF.INSERT f NONSCALING ITEMS                 => -ERR wrong number of arguments for \'bf.insert\' command
        BF.INSERT f CAPACITY 10                      => -ERR wrong number of arguments ...
        BF.INSERT f NOCREATE ITEMS a                 => -ERR not found
        EXISTS f                                     => :0
        BF.RESERVE f 0.99 1                          => +OK
        BF.RESERVE f 0.1 1                           => -ERR item exists
    "#,
    );
}

#[test]
fn filters_and_other_types_do_not_mix() {
    let mut conversation = Conversation::new();
    conversation.play("SET s v\nBF.ADD f a\nBF.EXISTS s a => :0\nBF.MEXISTS s a => *[:0]");
    let on_string =
        ["ADD s a", "MADD s a", "RESERVE s 0.1 1", "INFO s", "CARD s", "SCANDUMP s 0", "LOADCHUNK s 1 x"];
    let on_filter = ["GET f", "APPEND f x", "SADD f a", "SORT f", "XLEN f", "CL.THROTTLE f 1 1 1"];
    for request in on_string.map(|rest| format!("BF.{rest}")).into_iter().chain(on_filter.map(String::from)) {
        conversation.play(&format!("{request} => -WRONGTYPE ..."));
    }
}

#[test]
fn a_full_filter_grows_or_refuses() {
    transcript(
        r#"
        BF.INSERT f CAPACITY 2 EXPANSION 3 ITEMS a b     => *[:1, :1]
        PEXPIRE f 500
        BF.INFO f FILTERS                                => *[:1]
        BF.ADD f c                                       => :1
        BF.INSERT n CAPACITY 2 NONSCALING ITEMS a b c d  => *[:1, :1, -ERR non scaling filter is full]
        @restart
        BF.INFO f                                        => *[+Capacity, :8, ...filters, :2, ...inserted, :3, +Expansion rate, :3]
        BF.MEXISTS f a b c d                             => *[:1, :1, :1, :0]
        BF.ADD n a                                       => :0
        BF.ADD n c                                       => -ERR non scaling filter is full
        BF.INFO n EXPANSION                              => *[$-1]
        @advance 501ms
        BF.EXISTS f a                                    => :0
    "#,
    );
}

#[test]
fn a_filter_has_a_bounded_number_of_layers() {
    let (mut conversation, items) =
        (Conversation::new(), (0..1025).map(|n| format!(" {n}")).collect::<String>());
    let reply = conversation.run(&format!("BF.INSERT f ERROR 1e-9 CAPACITY 1 EXPANSION 1 ITEMS{items}"));
    assert!(reply.items()[1024].is_error());
    conversation.play("BF.ADD f x => -ERR problem inserting into filter: ...\nBF.CARD f => :1024");
}

#[test]
fn a_copy_is_a_filter_of_its_own() {
    transcript(
        r#"
        BF.ADD f a
        COPY f g          => :1
        RENAME f h
        BF.ADD g b
        BF.ADD h c
        @restart
        BF.MEXISTS g a b c  => *[:1, :1, :0]
        BF.MEXISTS h a b c  => *[:1, :0, :1]
        BF.RESERVE big 0.01 1000000
        TOPKEYS BIG COUNT 1 => *[*["big", "MBbloom--", :15..., :0]]
        MEMORY USAGE big    => :15...
    "#,
    );
}

#[test]
fn only_a_change_is_logged_watched_or_announced() {
    let mut conversation = Conversation::new();
    conversation.play(
        r#"
        CONFIG SET notify-keyspace-events EAn
        s> PSUBSCRIBE __keyevent*
        BF.ADD f a
        b> WATCH f
        BF.MADD f a a
        b> MULTI
        b> EXEC          => *[]
        b> WATCH f
        BF.ADD f b
        b> MULTI
        b> EXEC          => *-1
        s>               => *["pmessage", "__keyevent*", "__keyevent@0__:new", "f"]
    "#,
    );
    assert_eq!(conversation.logged()[1..], ["BF.ADD f a", "BF.ADD f b"]);
}

#[test]
fn what_cannot_fit_is_refused_and_a_replay_ignores_the_limit() {
    transcript(
        r#"
        CONFIG SET maxmemory 4mb maxmemory-policy noeviction
        BF.RESERVE f 0.01 100000000                  => -OOM ...
        BF.RESERVE f 0.01 2000000                    => +OK
        BF.RESERVE g 0.01 2000000                    => -OOM ...
        BF.RESERVE g 1e-200 2 EXPANSION 32768
        BF.MADD g a b c d                            => *[:1, :1, -OOM ...]
        BF.ADD g c                                   => -OOM ...
        CONFIG SET maxmemory 0
        @restart
        BF.MEXISTS g a b c d                         => *[:1, :1, :0, :0]
        BF.ADD g c                                   => :1
        CONFIG SET maxmemory 1mb
        @restart
        BF.MEXISTS g a b c d                         => *[:1, :1, :1, :0]
        EXISTS f                                     => :1
    "#,
    );
}

#[test]
fn keys_are_evicted_for_a_filter_only_if_it_then_fits() {
    transcript(
        r#"
        CONFIG SET maxmemory 4mb maxmemory-policy volatile-lru
        SETRANGE old 2500000 x
        BF.RESERVE f 0.01 2000000      => -OOM ...
        CONFIG SET maxmemory-policy allkeys-lru
        BF.RESERVE f 0.01 3000000      => -OOM ...
        @advance 5000ms
        EXISTS old                     => :1
        BF.RESERVE f 0.01 2000000      => +OK
        @advance 100ms
        KEYS *                         => *["f"]
    "#,
    );
}

#[test]
fn loadchunk_checks_what_it_is_given() {
    let header = r"SlabBF01\x00\x00\x00\x00\x00\x00\xd0\x3f\x01$7\x02$7";
    let text = r#"
        BF.SCANDUMP f 0                           => -ERR not found
        BF.LOADCHUNK f 2 x                        => -ERR not found
        BF.LOADCHUNK f x x                        => -ERR Second argument must be numeric
        BF.LOADCHUNK f 1 "\x01$7\x01\x00\x00\x00" => -ERR received bad data: ...RedisBloom...
        BF.LOADCHUNK f 1 "$H\xff\xff\xff\xff\xff\xff\xff\xff" => -ERR received bad data...
        BF.LOADCHUNK f 1 "$H\x01$7"               => +OK
        BF.SCANDUMP f x                           => -Second argument must be numeric
        BF.SCANDUMP f 1                           => *[:0, ""]
        BF.SCANDUMP f -1                          => *[:0, ""]
        BF.LOADCHUNK f 2 ""                       => -ERR received bad data
        BF.LOADCHUNK f 2 "\x00$3\x01$3short"      => -ERR received bad data
        BF.LOADCHUNK f 3 "\x01$3\x01$3$B"         => -ERR received bad data
        BF.LOADCHUNK f 3 "\x00$3\x01$3$B"         => -ERR received bad data
        BF.EXISTS f a                             => :0
        BF.LOADCHUNK f 2 "\x00$3\x01$3$B"         => +OK
        @restart
        BF.EXISTS f a                             => :1
        BF.LOADCHUNK f 1 "$H\x00$7"               => +OK
        BF.EXISTS f a                             => :0
        CONFIG SET maxmemory 4mb
        BF.LOADCHUNK f 1 "$H\x00\x00\x00\x10\x00$3" => -OOM ...
        RESTORE g 0 "\x07\x81\x4a\x56\x9b\x06\x5a\x28\x98\x01\x05\x28$H\x00\x00\x00\x10\x00$3\x00\x09\x00\x00$7" => -OOM ...
        RESTORE g 0 "\x07\x81\x4a\x56\x9b\x06\x5a\x28\x98\x01\x05\x28$H\x00$7\x05\x01x\x00\x09\x00\x00$7" => -ERR Bad data format
        RESTORE g 0 "\x07\x81\x4a\x56\x9b\x06\x5a\x28\x98\x01\x00\x09\x00\x00$7" => -ERR Bad data format
        RESTORE g 0 "\x07\x81\x30\x16\xe5\xa2\x89\xbe\xf8\x04\x00\x09\x00\x00$7" => -ERR Slabline cannot load a filter made by RedisBloom...
    "#;
    let text = text.replace("$H", header).replace("$B", &r"\xff".repeat(64));
    transcript(&text.replace("$7", &r"\x00".repeat(7)).replace("$3", &r"\x00".repeat(3)));
}

#[test]
fn spared_keys_make_no_room_for_a_filter() {
    transcript(
        r#"
        CONFIG SET maxmemory 4mb maxmemory-policy allkeys-lru
        KEYRULE SET queue: evict no
        SETRANGE queue:1 2500000 x
        BF.RESERVE f 0.01 2000000      => -OOM ...
        KEYRULE DEL queue:
        BF.RESERVE f 0.01 2000000      => +OK
    "#,
    );
}
