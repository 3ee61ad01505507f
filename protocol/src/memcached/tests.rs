use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::{Limits, ProtocolError};

const LIMITS: Limits = Limits::new(usize::MAX).for_memcached(10);

fn parse(input: &[u8]) -> (Result<Framed, ProtocolError>, Vec<&[u8]>) {
    let mut args = Vec::new();
    (parse_request(input, &LIMITS, &mut args), args)
}

#[test]
fn data_is_the_last_argument_and_may_hold_line_ends() {
    let (framed, args) = parse(b"set  k 1 2 4 noreply\na\r\nb\r\nget k\r\n");
    assert_eq!(framed, Ok(Framed::Request { verb: Verb::Set, noreply: true, len: 27 }));
    assert_eq!(args.join(&b'|'), b"set|k|1|2|4|noreply|a\r\nb");
}

#[test]
fn an_oversized_item_is_framed_before_its_data_arrives() {
    let oversized = Framed::Oversized { verb: Verb::MetaSet, noreply: false, len: 9 + 11 + 2 };
    assert_eq!(parse(b"ms k 11\r\n").0, Ok(oversized));
}

#[test]
fn only_a_list_of_keys_may_be_long() {
    let line = |verb: &str| format!("{verb}{}\r\n", " key".repeat(10_000)).into_bytes();
    assert_eq!(parse(&line("get")).1.len(), 10_001);
    assert_eq!(parse(&line("mg")).0, Err(ProtocolError::LineTooLong));
    let before_login = Limits::UNAUTHENTICATED.for_memcached(10);
    assert_eq!(parse_request(&line("get"), &before_login, &mut Vec::new()), Err(ProtocolError::LineTooLong));
}

#[test]
fn a_line_that_arrives_in_pieces_is_parsed_again_only_when_it_ends() {
    let line = format!("get{}\r\n", " key".repeat(10_000)).into_bytes();
    let Ok(Framed::Partial(mut partial)) = parse(&line[..5]).0 else { panic!("the line is unfinished") };
    let first_worth_parsing = (6..=line.len()).find(|&len| partial.advance(&line[..len], &LIMITS));
    assert_eq!(first_worth_parsing, Some(line.len()));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 2000, ..ProptestConfig::default() })]

    #[test]
    fn a_line_is_split_at_spaces_alone(
        line in prop::collection::vec(prop::sample::select(&b"  ab!\t\r\0\x80\xa0\xff"[..]), 0..60),
    ) {
        let input = [b"get ", &line[..], b"\r\n"].concat();
        let expected: Vec<_> = input[..input.len() - 2].split(|&byte| byte == b' ').filter(|word| !word.is_empty()).collect();
        prop_assert_eq!(parse(&input).1, expected);
    }

    #[test]
    fn a_request_is_framed_alike_whatever_part_of_the_input_has_arrived(
        input in "((set|cas|ms|get|delete|x)( (k|0|1|2|11|-1|noreply)){0,6}\r?\n(x{0,3}\r\n)?){1,2}",
    ) {
        let input = input.as_bytes();
        for cut in 1..input.len() {
            match parse(&input[..cut]) {
                (Ok(Framed::Partial(mut partial)), args) => {
                    prop_assert!(args.is_empty());
                    let is_whole = !matches!(parse(input).0, Ok(Framed::Partial(_)));
                    prop_assert!(partial.advance(input, &LIMITS) || !is_whole);
                }
                early => prop_assert_eq!(early, parse(input)),
            }
        }
    }
}
