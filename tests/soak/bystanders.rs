//! The clients that keep the server busy around the writers. Each function is one connection's life.

use std::time::Duration;
use std::{io, thread};

use fastrand::Rng;
use slabline_test_support::{Client, Reply, encode};

type Bystander = fn(&mut Client, &mut Rng) -> io::Result<()>;

pub const ALL: [Bystander; 5] = [fill_cache, publish, subscribe, read_slowly, vanish];

pub fn send(client: &mut Client, lines: impl IntoIterator<Item = impl AsRef<str>>) -> io::Result<()> {
    let mut requests = Vec::new();
    lines.into_iter().for_each(|line| encode(&mut requests, &Vec::from_iter(line.as_ref().split(' '))));
    client.try_write(&requests)
}

pub fn ask(client: &mut Client, line: &str) -> io::Result<Reply> {
    send(client, [line])?;
    let reply = client.try_read()?;
    assert!(!reply.is_error(), "{line:.60}: {reply:?}");
    Ok(reply)
}

fn rest(ms: u64) {
    thread::sleep(Duration::from_millis(ms));
}

/// Each connection favours another size, so pages keep changing classes. A few values are huge.
fn fill_cache(client: &mut Client, rng: &mut Rng) -> io::Result<()> {
    let value_of = |len: usize, number: usize| format!("{number}-").repeat(len / 8 + 1);
    let len = [50, 700, 5000, 30_000][rng.usize(..4)];
    for _ in 0..100 {
        let numbers = Vec::from_iter((0..20).map(|_| rng.usize(..100_000)));
        let mut write =
            |number| format!("SET cache:{len}:{number} {} EX {} GET", value_of(len, number), rng.u32(1..100));
        send(client, numbers.iter().map(|&number| write(number)))?;
        for &number in &numbers {
            let old = client.try_read()?;
            assert!(
                old == Reply::NullBulk || old == Reply::bulk(value_of(len, number)),
                "cache:{len}:{number}"
            );
        }
        rest(5);
    }
    if rng.u8(..20) == 0 {
        ask(client, &format!("SET cache:huge {} EX 2", "h".repeat(9 << 20)))?;
    }
    Ok(())
}

fn publish(client: &mut Client, _: &mut Rng) -> io::Result<()> {
    for _ in 0..200 {
        ask(client, "EVAL return(redis.call('publish','news',redis.call('incr','news'))) 0")?;
        rest(2);
    }
    Ok(())
}

/// No message may be missing between two that arrive.
fn subscribe(client: &mut Client, _: &mut Rng) -> io::Result<()> {
    send(client, ["SUBSCRIBE news __keyevent@0__:evicted"])?;
    let mut last = None;
    for _ in 0..20 {
        rest(20);
        send(client, ["PING"])?;
        while let message = client.try_read()?
            && message.items()[0].text() != "pong"
        {
            if let [kind, channel, number] = message.items()
                && (kind.text(), channel.text()) == ("message".into(), "news".into())
            {
                let number: u64 = number.text().parse().unwrap();
                assert!(last.replace(number).is_none_or(|last| number == last + 1), "a gap before {number}");
            }
        }
    }
    Ok(())
}

/// Long replies pile up while the first writer changes the keys that they come from.
fn read_slowly(client: &mut Client, rng: &mut Rng) -> io::Result<()> {
    let requests =
        ["HGETALL hash:1", "LRANGE list:1 0 -1", "XRANGE stream:1 - +", "SUNION set:0 set:1", "KEYS *"];
    ask(client, "SELECT 1")?;
    send(client, requests.repeat(4))?;
    for _ in 0..rng.usize(..=4 * requests.len()) {
        rest(50);
        assert!(client.try_read()?.as_items().is_some());
    }
    Ok(())
}

/// Leaves in the middle of something.
fn vanish(client: &mut Client, rng: &mut Rng) -> io::Result<()> {
    let name = rng.u32(..);
    let beginnings = [
        format!("BLPOP nothing:{name} 0\r\n"),
        format!("XREAD BLOCK 0 STREAMS nothing:{name} $\r\n"),
        format!("WATCH nothing:{name}\r\nMULTI\r\nSET nothing:{name} v\r\n"),
        format!("SUBSCRIBE nothing:{name}\r\nPSUBSCRIBE nothing:{name}*\r\n"),
        format!("*3\r\n$3\r\nSET\r\n$7\r\nnothing\r\n$900000\r\n{}", "v".repeat(rng.usize(..200_000))),
        "HELLO 3\r\nCLIENT TRACKING ON\r\nGET news\r\n".into(),
        format!("LEASE.GET nothing:{name} 50\r\nLEASE.GET nothing:{name} 50 WAIT 0\r\n"),
        "WAIT 5 0\r\n".into(),
        "KEYS *\r\nMONITOR\r\n".into(),
    ];
    client.try_write(beginnings[rng.usize(..beginnings.len())].as_bytes())?;
    rest(rng.u64(5..40));
    Ok(())
}
