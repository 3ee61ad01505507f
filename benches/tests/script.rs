//! The benchmark sends what a script says, and accepts no reply but the right one.

#[path = "../compare/random.rs"]
mod random;
#[allow(dead_code, unused_imports)]
#[path = "../compare/script/mod.rs"]
mod script;
#[path = "../compare/verify.rs"]
mod verify;

use std::collections::BTreeSet;
use std::ops::Range;

use script::{Batch, Numbers, Order, Share, Space};
use verify::Verifier;

fn space(numbers: Range<u64>) -> Space {
    Space { keys: numbers.clone(), items: numbers, value_bytes: 8, seed: 1 }
}

fn requests(script: &str, numbers: Range<u64>, passes: usize, order: Order) -> String {
    let mut batch = Batch::compile(script, &space(numbers), passes, false).unwrap();
    let mut draws = Vec::new();
    Numbers::new(order).draw(&batch.draws, Share::ALL, &mut draws);
    String::from_utf8(batch.request.patch(&draws).to_vec()).unwrap()
}

/// The verdict must be the same however the reply is cut into pieces.
fn accepts(script: &str, reply: &str) -> bool {
    let mut batch = Batch::compile(script, &space(7..9), 1, false).unwrap();
    let mut draws = Vec::new();
    Numbers::new(Order::Counting).draw(&batch.draws, Share::ALL, &mut draws);
    let expected = batch.reply.patch(&draws);
    let verdict = |piece_bytes| {
        let mut verifier = Verifier::default();
        let mut pieces = reply.as_bytes().chunks(piece_bytes);
        pieces.try_fold(false, |_, piece| verifier.feed(&batch.checks, expected, piece)).unwrap_or(false)
    };
    let verdicts: BTreeSet<_> = (1..=reply.len()).map(verdict).collect();
    assert_eq!(verdicts.len(), 1, "the pieces changed the verdict on {reply:?}");
    verdicts.contains(&true)
}

#[test]
fn a_group_draws_anew_only_where_asked() {
    assert_eq!(
        requests("X {key} 2*( {key#}-{key}-{#} ) => +OK", 12_345_678..99_999_999, 1, Order::Counting),
        "*4\r\n$1\r\nX\r\n$8\r\n12345678\r\n$26\r\n12345679-12345678-00000000\r\n\
         $26\r\n12345680-12345678-00000001\r\n"
    );
}

#[test]
fn numbers_are_written_in_decimal() {
    for range in [0..10_100, 49_995_000..50_005_000, 99_990_000..100_000_000] {
        let expected: String = range.clone().map(|number| format!("*1\r\n$8\r\n{number:08}\r\n")).collect();
        assert_eq!(requests("{key} => +OK", range.clone(), range.count(), Order::Counting), expected);
    }
}

#[test]
fn random_numbers_cover_their_range_and_no_more() {
    for (script, range) in [("{key} => +OK", 0..120), ("{index} => +OK", 10..100)] {
        let text = requests(script, 0..120, 5000, Order::Random);
        let drawn: BTreeSet<u64> = text.lines().filter_map(|line| line.parse().ok()).collect();
        assert_eq!(drawn, range.collect());
    }
}

#[test]
fn a_pass_keeps_its_numbers_across_batches() {
    let script = "A {key} => +OK ; B {key} {serial} => +OK ; C {later} {key} => +OK";
    let whole = requests(script, 0..1000, 4, Order::Random);
    assert!(whole.contains("\r\n00000003\r\n*3\r\n$1\r\nC\r\n$8\r\n00001003\r\n"), "{whole}");
    for depth in [1, 2, 4, 12] {
        let (mut numbers, mut draws, mut sent) = (Numbers::new(Order::Random), Vec::new(), Vec::new());
        for mut batch in Batch::cycle(script, &space(0..1000), 4, depth, false).unwrap() {
            assert_eq!(batch.commands, depth);
            numbers.draw(&batch.draws, Share::ALL, &mut draws);
            sent.extend_from_slice(batch.request.patch(&draws));
        }
        assert_eq!(String::from_utf8(sent).unwrap(), whole);
    }
}

#[test]
fn shares_divide_the_keys() {
    let mut batch = Batch::compile("{key} => +OK", &space(0..10), 200, false).unwrap();
    for (index, keys) in [(0, 0..3), (1, 3..6), (2, 6..10)] {
        let mut draws = Vec::new();
        Numbers::new(Order::Random).draw(&batch.draws, Share { index, of: 3 }, &mut draws);
        let text = str::from_utf8(batch.request.patch(&draws)).unwrap();
        let drawn: BTreeSet<u64> = text.lines().filter_map(|line| line.parse().ok()).collect();
        assert_eq!(drawn, keys.collect());
    }
}

#[test]
fn a_text_lasts_one_pass_and_has_half_to_twice_its_length() {
    let sent = requests("{text:8} {text:8} => +OK", 0..1, 500, Order::Random);
    let texts: Vec<_> = sent.lines().filter(|line| !line.starts_with(['*', '$'])).collect();
    assert!(texts.chunks(2).all(|pass| pass[0] == pass[1]));
    assert_eq!(texts.iter().map(|text| text.len()).collect::<BTreeSet<_>>(), (4..=16).collect());
}

#[test]
fn exact_replies_follow_the_key() {
    let script = "MGET 2*( {key#} ) => [ 2*( {value#} ) ] ; GET x => nil";
    assert!(accepts(script, "*2\r\n$8\r\n00000007\r\n$8\r\n00000008\r\n$-1\r\n"));
    assert!(!accepts(script, "*2\r\n$8\r\n00000008\r\n$8\r\n00000007\r\n$-1\r\n"));
    assert!(!accepts(script, "*2\r\n$8\r\n00000007\r\n$-1\r\n$-1\r\n"));
    assert!(!accepts(script, "*2\r\n$8\r\n00000007\r\n$8\r\n00000008\r\n"));
}

#[test]
fn kinds_admit_no_error_and_no_unexpected_miss() {
    let cases = [
        ("<int>", ":12\r\n", "$2\r\n12\r\n"),
        ("<bulk>", "$6\r\n\r\n-x\r\n\r\n", "$-1\r\n"),
        ("<array>", "*2\r\n:1\r\n*1\r\n$1\r\nx\r\n", "*0\r\n"),
        ("<array>", "%1\r\n+a\r\n,1.5\r\n", "*2\r\n:1\r\n$-1\r\n"),
        ("<pairs:1>", "*2\r\n:1\r\n:2\r\n", "*1\r\n:1\r\n"),
        ("<any>", "*2\r\n$-1\r\n_\r\n", "*1\r\n-ERR inside\r\n"),
    ];
    for (kind, good, bad) in cases {
        let script = format!("X => {kind} ; Y => +OK");
        assert!(accepts(&script, &format!("{good}+OK\r\n")), "{kind} refused {good:?}");
        for wrong in [bad, "-ERR no\r\n"] {
            assert!(!accepts(&script, &format!("{wrong}+OK\r\n")), "{kind} accepted {wrong:?}");
        }
    }
}
