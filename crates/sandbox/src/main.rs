//! Prints the sandbox's URL, and serves until standard input closes.

use std::io;

use hermes_issues_sandbox::{Server, World};

fn main() -> io::Result<()> {
    let mut world = World::default();
    world.follow_wall_clock();
    let server = Server::start(world)?;
    println!("{}", server.url);
    io::copy(&mut io::stdin(), &mut io::sink()).map(drop)
}
