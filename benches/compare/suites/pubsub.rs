//! The cost of delivering messages.

use std::time::Instant;

use anyhow::{Result, ensure};
use slabline_test_support::{Client, Reply, encode};

use super::{Scenario, scenario};
use crate::lab::Lab;
use crate::report::{Better, Figure};
use crate::server::{Server, on_each, pipeline};
use crate::speed::{Pace, median};

#[derive(Clone, Copy)]
struct FanOut {
    subscribers: usize,
    depth: usize,
    message_bytes: usize,
}

pub fn scenarios() -> Vec<Scenario> {
    let shapes = [(1, 1, 40), (1, 64, 40), (1000, 1, 40), (1000, 64, 40), (1000, 1, 16 << 10)];
    let of_shape = |(subscribers, depth, message_bytes)| {
        let name = format!("PUBLISH {message_bytes} B to {subscribers}, depth {depth}");
        scenario(name, move |lab| FanOut { subscribers, depth, message_bytes }.measure(lab))
    };
    shapes.map(of_shape).into()
}

impl FanOut {
    fn measure(self, lab: &Lab) -> Result<Vec<Figure>> {
        let pace = lab.pace(Pace { rounds: 3, round_length: std::time::Duration::from_millis(300) });
        let servers = lab.start(&[])?;
        let mut audiences = on_each(&servers, |server| self.subscribe(server))?;
        let mut rates = vec![Vec::new(); servers.len()];
        for _ in 0..pace.rounds {
            for ((server, audience), rates) in servers.iter().zip(&mut audiences).zip(&mut rates) {
                rates.push(self.round(server, audience, pace)?);
            }
        }
        let thousands = rates.iter().map(|rates| median(rates) / 1e3);
        Ok(vec![Figure::new("deliveries, thousands per second of CPU", Better::Higher, thousands)])
    }

    fn subscribe(self, server: &Server) -> Result<Vec<Client>> {
        let subscriber = |_| {
            let mut client = server.client()?;
            pipeline(&mut client, [&["SUBSCRIBE", "news"][..]])?;
            Ok(client)
        };
        (0..self.subscribers).map(subscriber).collect()
    }

    /// Every subscriber reads each batch before the next is published.
    fn round(self, server: &Server, audience: &mut [Client], pace: Pace) -> Result<f64> {
        let (message, mut delivery) = ("m".repeat(self.message_bytes), Vec::new());
        encode(&mut delivery, &["message", "news", &message]);
        let (request, deliveries) = (["PUBLISH", "news", &message], delivery.repeat(self.depth));
        let mut publisher = server.client()?;
        let (cpu_before, start, mut count) = (server.process().cpu_time_at_rest()?, Instant::now(), 0);
        while count == 0 || start.elapsed() < pace.round_length {
            let replies = pipeline(&mut publisher, vec![&request[..]; self.depth])?;
            ensure!(replies.iter().all(|reply| *reply == Reply::Int(self.subscribers as i64)), "{replies:?}");
            audience.iter_mut().for_each(|subscriber| subscriber.expect(&deliveries));
            count += self.depth * self.subscribers;
        }
        Ok(count as f64 / server.process().cpu_time_at_rest()?.saturating_sub(cpu_before).as_secs_f64())
    }
}
