use slabline_test_support::Reply;

use crate::transcript::Conversation;

/// The version and the checksum.
const FOOTER_BYTES: usize = 10;

/// Restores `value` as the key `copy`, with no checksum.
fn restore(server: &mut Conversation, value: &[u8]) -> Reply {
    let escaped: String = value.iter().map(|byte| format!("\\x{byte:02x}")).collect();
    server.run(&format!(r#"RESTORE copy 0 "{escaped}\x0e{}" REPLACE"#, r"\x00".repeat(FOOTER_BYTES - 1)))
}

fn value_of(server: &mut Conversation) -> Vec<u8> {
    let payload = server.run("DUMP s");
    payload.bytes()[..payload.bytes().len() - FOOTER_BYTES].to_vec()
}

#[test]
fn a_stream_is_dumped_whole_as_the_lowest_type_that_holds_it() {
    let mut server = Conversation::new();
    for (change, value_type, version) in [
        ("XADD s 1 n a \n XADD s 2-7 n -5000 \n XADD s 3 other b more c", 15, 9),
        ("XDEL s 1", 19, 10),
        ("XGROUP CREATE s g 0 \n XGROUP CREATE s 12 $ ENTRIESREAD 3", 19, 10),
        ("XREADGROUP GROUP g c STREAMS s > \n @advance 5ms \n XCLAIM s g d 0 3", 21, 11),
        ("XGROUP CREATECONSUMER s 12 idle \n XTRIM s MAXLEN 0", 21, 11),
    ] {
        server.play(change);
        let (value, payload) = (value_of(&mut server), server.run("DUMP s"));
        assert_eq!((value[0], payload.bytes()[value.len()]), (value_type, version), "{change}");
        assert_eq!(restore(&mut server, &value), Reply::status("OK"));
        assert_eq!(server.run("XINFO STREAM copy FULL"), server.run("XINFO STREAM s FULL"), "{change}");
    }
}

#[test]
fn the_older_types_get_the_counters_and_times_that_they_lack() {
    let mut server = Conversation::new();
    server.play("XADD s 1 n a \n XADD s 2 n b");
    let (plain, id, time) = (value_of(&mut server), (1u128 << 64).to_be_bytes(), 77u64.to_le_bytes());
    let pending = [&b"\x01"[..], &id, &time, b"\x03\x01\x01c", &time, b"\x01", &id].concat();
    for (value_type, rest) in
        [(15, &b"\x01\x01g\x01\x00"[..]), (19, b"\x01\x00\x00\x00\x02\x01\x01g\x01\x00\x01")]
    {
        let value = [&[value_type], &plain[1..plain.len() - 1], rest, &pending].concat();
        assert_eq!(restore(&mut server, &value), Reply::status("OK"));
        server.play(
            r#"XINFO STREAM copy FULL => ..."entries-added", :2, ..."entries-read", :1, "lag", :1, ...*["1-0", "c", :77, :3]..."active-time", :77, ..."#,
        );
    }
}

#[test]
fn a_damaged_payload_is_refused_or_gives_a_stream_that_works() {
    let mut server = Conversation::new();
    server.play(
        "CONFIG SET rdbcompression no
        XADD s 1 n a
        XADD s 2 n 300
        XADD s 2-1 other b more c
        XGROUP CREATE s g 0
        XGROUP CREATE s h 0
        XREADGROUP GROUP g c COUNT 2 STREAMS s >
        XREADGROUP GROUP g d STREAMS s >",
    );
    let value = value_of(&mut server);
    for len in 0..value.len() {
        assert!(restore(&mut server, &value[..len]).is_error(), "cut at {len}");
    }
    let mut outcomes = [0; 2];
    for (at, flipped) in (1..value.len()).flat_map(|at| [1, 2, 7, 0x80, 0xff].map(|bits| (at, bits))) {
        let mut damaged = value.clone();
        damaged[at] ^= flipped;
        let is_refused = restore(&mut server, &damaged).is_error();
        outcomes[usize::from(is_refused)] += 1;
        if !is_refused {
            assert_eq!(server.run("XRANGE copy - +").items().len() as i64, server.run("XLEN copy").int());
            server.play("XADD copy * n z \n XINFO STREAM copy FULL \n DUMP copy");
            server.run("XREADGROUP GROUP g c STREAMS copy copy 0 >");
            server.run("XAUTOCLAIM copy g e 0 0");
        }
    }
    assert!(outcomes.iter().all(|&count| count > 100), "{outcomes:?}");
}

#[test]
fn a_long_stream_dumped_in_steps_restores_whole() {
    let mut server = Conversation::new();
    server.run(r#"EVAL "for i = 1, 30000 do redis.call('XADD', 's', i .. '-1', 'n', 'value' .. i) end" 0"#);
    server.play("XGROUP CREATE s g 0 \n XREADGROUP GROUP g c COUNT 3 STREAMS s >");
    let payload = server.run("DUMP s");
    assert!(
        payload
            == server.run(
                r#"EVAL "local p = redis.call('DUMP', 's') redis.call('RESTORE', 't', 0, p) return p" 0"#
            )
    );
    assert!(server.run("XINFO STREAM t FULL COUNT 0") == server.run("XINFO STREAM s FULL COUNT 0"));
}
