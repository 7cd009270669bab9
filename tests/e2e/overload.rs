//! Tests a server that gets more requests and connections than it has capacity for.

use crate::support::host::Host;
use crate::support::http::{first, get, send_head};
use crate::support::project::{Backend, Project};
use crate::support::{assert_mentions, wait_until};
use std::io::{Read, Write};

#[test]
fn requests_for_which_there_is_no_room_are_told_when_to_come_back() {
    let project = Project::with_app(Backend::Sqlite);
    project.configure("<max_waiting_requests>2</max_waiting_requests>");
    project.run("submit --app app -n 99");
    let _server = project.serve();
    let host = Host::of_user(&project.url, "ann");
    let other_writer = rusqlite::Connection::open(project.path("project/muster.db")).unwrap();
    other_writer.execute_batch("BEGIN IMMEDIATE").unwrap();
    let (answer, answers) = std::sync::mpsc::channel();
    for number in 0..12 {
        let mut host = Host { name: format!("pc{number}"), ..host.clone() };
        let answer = answer.clone();
        std::thread::spawn(move || answer.send(host.call(1)));
    }
    // Two requests wait in the queue, and the blocked round holds at most three.
    for reply in answers.iter().take(7) {
        assert_mentions(&reply, &["busy", "<project_is_down/>"]);
        assert!((30..=120).contains(&first(&reply, "request_delay").parse().unwrap()));
    }
    drop(other_writer);
    let served = answers.iter().take(5).filter(|reply| reply.contains("<result>")).count();
    assert!(served >= 2 && served == project.list("host list").len());
}

#[test]
fn idle_and_slow_connections_are_closed_for_new_ones() {
    let project = Project::with_app(Backend::Sqlite);
    project.configure("<max_connections>8</max_connections>");
    project.run("submit --app app --output out");
    let _server = project.serve();
    let mut host = Host::of_user(&project.url, "ann");
    let stall = |number: usize| {
        let mut stream = std::net::TcpStream::connect(project.url.split('/').nth(2).unwrap()).unwrap();
        let starts = ["", "POST /test/sched", "POST /test/scheduler HTTP/1.1\r\nContent-Length: 9999\r\n\r\n<sch"];
        stream.write_all(starts[number % 3].as_bytes()).unwrap();
        stream
    };
    let stalled: Vec<_> = (0..24).map(stall).collect();
    host.answer("served");
    assert_eq!((project.states().as_str(), get(&format!("{}readyz", project.url)).status), ("unchecked unsent", 200));
    // A connection whose body has begun would not time out during this read, so it was closed to make room.
    stalled[2].set_read_timeout(Some(std::time::Duration::from_secs(200))).unwrap();
    assert_eq!((&stalled[2]).read(&mut [0]).unwrap(), 0);
}

#[test]
fn stalled_large_requests_block_only_other_large_requests() {
    let project = Project::with_app(Backend::Sqlite);
    let _server = project.serve();
    let mut host = Host::of_user(&project.url, "ann");
    let mut large = Host { extra: " ".repeat(1 << 20), ..host.clone() };
    let stall = |()| {
        let mut stream = send_head(&host.scheduler_url(), "", Some(128 << 20)).unwrap();
        stream.write_all(&vec![b' '; (128 << 20) - 1]).unwrap();
        stream
    };
    let stalled = [(); 2].map(stall);
    // Let both bodies arrive first. Another request at this point could make the server drop one of them.
    std::thread::sleep(std::time::Duration::from_secs(1));
    wait_until("the room to be taken", || large.call(0).contains("busy"));
    assert!(!host.call(0).contains("busy"));
    drop(stalled);
    wait_until("the room to be free", || !large.call(0).contains("busy"));
}
