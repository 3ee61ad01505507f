//! A sample of each type of reply. Client libraries test their parsers against these exact values.

use slabline_protocol::Reply;

use crate::commands::prelude::*;

const UNKNOWN_TYPE: Error = Error::fixed(
    "ERR Wrong protocol type name. Please use one of the following: \
     string|integer|double|bignum|null|array|set|map|attrib|push|verbatim|true|false",
);

const BIG_NUMBER: &str = "1234567999999999999999999999999999999";

pub fn sample(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let (reply, numbers) = (&mut *cx.reply, 0..3);
    match &*args.keyword().ok_or(Error::SYNTAX)? {
        b"string" => reply.bulk("Hello World"),
        b"integer" => reply.int(12345),
        b"double" => reply.double(3141.0 / 1000.0),
        b"bignum" if reply.is_resp3() => reply.raw(format!("({BIG_NUMBER}\r\n").as_bytes()),
        b"bignum" => reply.bulk(BIG_NUMBER),
        b"null" => reply.null(),
        b"array" => {
            reply.array(numbers.len());
            numbers.for_each(|number| reply.count(number));
        }
        b"set" => {
            reply.set(numbers.len());
            numbers.for_each(|number| reply.count(number));
        }
        b"map" => {
            reply.map(numbers.len());
            for number in numbers {
                reply.count(number);
                boolean(reply, number == 1);
            }
        }
        b"attrib" => {
            if reply.is_resp3() {
                reply.raw(b"|1\r\n$14\r\nkey-popularity\r\n*2\r\n$7\r\nkey:123\r\n:90\r\n");
            }
            reply.bulk("Some real reply following the attribute");
        }
        b"push" if reply.is_resp3() => {
            reply.bulk("Some real reply following the push reply");
            // A push here would count as the next command's reply in the array of EXEC.
            if !cx.is_nested() {
                cx.reply.raw(b">2\r\n$16\r\nserver-cpu-usage\r\n:42\r\n");
            }
        }
        b"push" => return Err(Error::fixed("ERR RESP2 is not supported by this command")),
        b"verbatim" => reply.verbatim("This is a verbatim\nstring"),
        b"true" => boolean(reply, true),
        b"false" => boolean(reply, false),
        _ => return Err(UNKNOWN_TYPE),
    }
    Ok(())
}

fn boolean(reply: &mut Reply, value: bool) {
    if reply.is_resp3() { reply.raw(if value { b"#t\r\n" } else { b"#f\r\n" }) } else { reply.flag(value) }
}
