//! How long a caller waits when the store is a millisecond away.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use crate::load::{Client, Load};
use crate::report::Table;
use crate::shop::SMALL;

const ROUND_TRIP: Duration = Duration::from_millis(1);

/// The columns of [`measure`]'s table.
pub const HEADER: [&str; 6] = ["Store", "Guard", "Median, 1 task", "99%, 1 task", "Median, 8 tasks", "99%, 8 tasks"];

/// Lets the clients take turns, and adds a row of milliseconds for each. A first round only warms up.
pub async fn measure(table: &mut Table, store: &str, clients: &[(&str, Client)]) {
    let mut rows: Vec<_> = clients.iter().map(|&(name, _)| vec![store.to_owned(), name.to_owned()]).collect();
    for tasks in [1, 8] {
        let load = Load { tasks, bytes: SMALL, turn: Duration::from_millis(200), rounds: 6 };
        let mut waits = vec![Vec::new(); clients.len()];
        for round in 0..=load.rounds {
            for ((_, client), waits) in clients.iter().zip(&mut waits) {
                waits.extend(client.time_calls(load).await.into_iter().filter(|_| round > 0));
            }
        }
        for (mut waits, row) in waits.into_iter().zip(&mut rows) {
            waits.sort();
            row.extend(
                [50, 99].map(|percent| format!("{:.2}", waits[waits.len() * percent / 100].as_secs_f64() * 1e3)),
            );
        }
    }
    for row in rows {
        table.row(row);
    }
}

/// A URL that reaches the server at `url` and `port` through a proxy, which holds back each reply for a round trip.
pub fn distant(url: &str, port: u16) -> io::Result<String> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let url = url.replace(&format!(":{port}"), &format!(":{}", listener.local_addr()?.port()));
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            thread::spawn(move || relay(&client, port));
        }
    });
    Ok(url)
}

/// Reads on while earlier replies are held back, so that the delays overlap as they do on a network.
fn relay(mut client: &TcpStream, port: u16) -> io::Result<()> {
    let mut server = &TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let (sender, replies) = mpsc::channel();
    thread::scope(|threads| {
        threads.spawn(move || {
            _ = io::copy(&mut client, &mut server);
            server.shutdown(Shutdown::Both)
        });
        threads.spawn(move || {
            let mut buffer = vec![0; 64 << 10];
            while let Ok(length @ 1..) = server.read(&mut buffer) {
                _ = sender.send((Instant::now() + ROUND_TRIP, buffer[..length].to_vec()));
            }
        });
        for (due, reply) in replies {
            thread::sleep(due.saturating_duration_since(Instant::now()));
            client.write_all(&reply)?;
        }
        client.shutdown(Shutdown::Both)
    })
}
