use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

const LIMITS: Limits = Limits::new(1 << 20);

type Requests = Vec<Vec<Vec<u8>>>;

/// Feeds `stream` in pieces of `piece_len`, as a connection does.
fn parse_in_pieces(stream: &[u8], piece_len: usize, limits: &Limits) -> (Requests, Option<ProtocolError>) {
    let (mut requests, mut input, mut partial) = (Vec::new(), Vec::new(), Partial::default());
    let mut opening = Opening::NONE;
    for piece in stream.chunks(piece_len) {
        input.extend_from_slice(piece);
        while partial.advance(&input, limits) {
            let mut args = Vec::new();
            let whole = parse_whole_array(&input, limits, &mut args).map(|len| (len, args.concat()));
            if let Some(whole) = &whole {
                let mut again = Vec::new();
                let repeated = opening.parse(&input, limits, &mut again).map(|len| (len, again.concat()));
                assert!(repeated.is_none_or(|repeated| repeated == *whole && again.len() == args.len()));
                opening = Opening::of(&input, &args);
            }
            args.clear();
            let (len, words) = match parse_request(&input, limits, &mut args) {
                Ok(Parsed::Request { len }) => (len, args.iter().map(|arg| arg.to_vec()).collect()),
                Ok(Parsed::Quoted { len, words }) => (len, words),
                Ok(Parsed::Partial(progress)) => {
                    assert!(args.is_empty() && progress.needed_bytes() > input.len());
                    partial = progress;
                    break;
                }
                Err(error) => return (requests, Some(error)),
            };
            assert!(whole.is_none_or(|whole| whole == (len, words.concat())));
            requests.push(words);
            input.drain(..len);
            partial = Partial::default();
        }
    }
    (requests, None)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn written_requests_parse_back_however_they_are_cut(
        requests in vec(vec(vec(any::<u8>(), 0..130), 0..14), 0..8),
        piece_len in 1usize..300,
    ) {
        let mut stream = Vec::new();
        for request in &requests {
            write_request(&mut stream, &request.iter().map(Vec::as_slice).collect::<Vec<_>>());
        }
        prop_assert_eq!(parse_in_pieces(&stream, piece_len, &LIMITS), (requests, None));
    }

    #[test]
    fn cutting_never_changes_what_noise_means(
        stream in "(\\*[12]\r\n|\\$[012]\r\n|\r\n|[*$\r\n\"' a0-9-]){0,30}",
        piece_len in 1usize..6,
    ) {
        let whole = parse_in_pieces(stream.as_bytes(), usize::MAX, &LIMITS);
        prop_assert_eq!(parse_in_pieces(stream.as_bytes(), piece_len, &LIMITS), whole);
    }
}

#[test]
fn an_opening_matches_only_the_same_count_and_name() {
    let opening = Opening::of(b"*2\r\n$3\r\nGET\r\n$1\r\na\r\n", &[b"GET", b"a"]);
    let mut args = Vec::new();
    assert_eq!(opening.parse(b"*2\r\n$3\r\nGET\r\n$2\r\nbc\r\n", &LIMITS, &mut args), Some(21));
    for other in [
        &b"*2\r\n$3\r\nDEL\r\n$1\r\na\r\n"[..],
        b"*3\r\n$3\r\nGET\r\n$1\r\na\r\n$0\r\n\r\n",
        b"*2\r\n$3\r\nGET\r\n$2\r\nb",
    ] {
        assert_eq!(opening.parse(other, &LIMITS, &mut args), None);
    }
    assert_eq!(args, [&b"GET"[..], b"bc"]);
}

#[test]
fn an_opening_covers_every_byte_of_a_name_or_is_not_used() {
    let request = |name: &[u8]| {
        let mut bytes = Vec::new();
        write_request(&mut bytes, &[name, b"argument"]);
        bytes
    };
    for len in 1..=20 {
        let name = vec![b'a'; len];
        let (same, mut args) = (request(&name), Vec::new());
        let opening = Opening::of(&same, &[&name, b"argument"]);
        assert_eq!(opening.parse(&same, &LIMITS, &mut args), (len <= 15).then_some(same.len()));
        assert!(len > 15 || args == [&name[..], b"argument"]);
        for position in 0..len {
            let mut other = name.clone();
            other[position] = b'b';
            assert_eq!(opening.parse(&request(&other), &LIMITS, &mut Vec::new()), None);
        }
    }
}

#[test]
fn inline_and_empty_requests() {
    let (requests, error) = parse_in_pieces(b"GET  k\r\n\r\n*-3\r\nSET k \"a b\"\n", 64, &LIMITS);
    let lines: Vec<_> = requests.iter().map(|words| words.join(&b'|')).collect();
    assert_eq!(lines, [&b"GET|k"[..], b"", b"", b"SET|k|a b"]);
    assert_eq!(error, None);
}

#[test]
fn each_malformed_request_has_its_error() {
    let endless = "1".repeat(70_000);
    for (stream, limits, expected) in [
        ("*x\r\n", LIMITS, ProtocolError::ArrayLength),
        ("*-0\r\n", LIMITS, ProtocolError::ArrayLength),
        ("*2147483648\r\n", LIMITS, ProtocolError::ArrayLength),
        ("*1\r\n$-1\r\n", LIMITS, ProtocolError::BulkLength),
        ("*1\r\n$04\r\n", LIMITS, ProtocolError::BulkLength),
        ("*1\r\n$1048577\r\n", LIMITS, ProtocolError::BulkLength),
        ("*1\r\n+a\r\n", LIMITS, ProtocolError::NotBulk(b'+')),
        ("\"a\r\n", LIMITS, ProtocolError::UnbalancedQuotes),
        (&endless, LIMITS, ProtocolError::InlineTooLong),
        (&format!("*{endless}"), LIMITS, ProtocolError::ArrayLineTooLong),
        (&format!("*1\r\n${endless}"), LIMITS, ProtocolError::BulkLineTooLong),
        ("*11\r\n", Limits::UNAUTHENTICATED, ProtocolError::UnauthenticatedArrayLength),
        ("*1\r\n$16385\r\n", Limits::UNAUTHENTICATED, ProtocolError::UnauthenticatedBulkLength),
    ] {
        assert_eq!(parse_in_pieces(stream.as_bytes(), 1000, &limits).1, Some(expected));
    }
}
