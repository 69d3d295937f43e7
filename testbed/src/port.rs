use std::net::{Ipv4Addr, TcpListener, UdpSocket};
use std::ops::Range;

/// Below the ports that the system gives to outgoing connections, so that a server can restart on its own.
const PORTS: Range<u16> = 12_000..32_000;

/// A free loopback TCP port, which no other call returns, in any process, while this process lives.
#[must_use]
pub fn free_port() -> u16 {
    std::iter::repeat_with(|| fastrand::u16(PORTS)).take(1000).find(|&port| reserve(port)).expect("a free port")
}

/// Holding the UDP port of the same number is the reservation.
fn reserve(port: u16) -> bool {
    let address = (Ipv4Addr::LOCALHOST, port);
    UdpSocket::bind(address).and_then(|held| TcpListener::bind(address).map(|_| std::mem::forget(held))).is_ok()
}
