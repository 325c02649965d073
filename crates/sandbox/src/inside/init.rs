//! Process 1 of a sandbox: it answers the server until the server's socket closes.

use std::os::fd::{AsFd, OwnedFd};
use std::sync::{Arc, mpsc};
use std::{fs, io, mem, thread};

use remote_llm_protocol::Failure;
use rustix::net::{AddressFamily, SocketFlags, SocketType};
use rustix::process::DumpableBehavior;
use rustix::thread::{CapabilitySet, CapabilitySets};

use super::children::Children;
use super::watch::Watch;
use super::{listeners, network, terminal, while_doing};
use crate::control::{self, Look, Packet, Reply, Request};

pub fn run() -> io::Result<()> {
    // Commands run as the same user. This keeps them from tracing the init and from taking its
    // descriptors, and the kernel drops their signals to process 1.
    rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    let Some(Packet {
        message: Request::Begin { limits, allowances, over_disk_limit },
        descriptors,
    }) = control::receive(io::stdin())?
    else {
        return Ok(());
    };
    let mut unbounded = None;
    let mut intercept = Err(io::Error::other("the sandbox is off"));
    if limits.is_some() {
        intercept = network::intercept()?;
        unbounded = set_allowances(&allowances).err().map(|error| error.to_string());
        // Each thread has its own, so this comes before the first.
        drop_capabilities().map_err(while_doing("drop the capabilities"))?;
    }
    let watch = limits.map(|(limits, share)| Watch::start(limits, share, over_disk_limit));
    let watch = watch.transpose().map_err(while_doing("set the limits"))?;
    let children = Children::start(watch.clone())?;
    let looks = watch.clone().map(answer_looks).transpose()?;
    if let Some(replies) = descriptors.into_iter().next() {
        answer(&replies, Ok(unbounded.map_or(Reply::Done, Reply::Unbounded)));
    }

    let served = serve(&children, watch.as_deref().zip(looks.as_ref()), intercept);
    if watch.is_none() {
        // In a sandbox, the kernel does this when process 1 exits.
        children.kill_all()?;
    }
    served
}

/// These limits are those of the sandbox's own user namespace, and bind every one below it.
fn set_allowances(allowances: &[(String, u64)]) -> io::Result<()> {
    allowances.iter().try_for_each(|(name, most)| {
        let file = format!("/proc/sys/user/{name}");
        fs::write(&file, most.to_string()).map_err(while_doing(format!("write {file}")))
    })
}

fn drop_capabilities() -> rustix::io::Result<()> {
    let none = CapabilitySet::empty();
    let sets = CapabilitySets { effective: none, permitted: none, inheritable: none };
    rustix::thread::set_capabilities(None, sets)
}

type Looks = mpsc::SyncSender<(Look, OwnedFd)>;

/// On a thread of its own, so that no program waits for a slow look before it starts.
fn answer_looks(watch: Arc<Watch>) -> io::Result<Looks> {
    let (looks, asked): (Looks, _) = mpsc::sync_channel(8);
    thread::Builder::new().spawn(move || {
        for (look, replies) in asked {
            answer(&replies, Ok(Reply::Usage(watch.look(look))));
        }
    })?;
    Ok(looks)
}

fn serve(
    children: &Children,
    watch: Option<(&Watch, &Looks)>,
    mut intercept: io::Result<[OwnedFd; 2]>,
) -> io::Result<()> {
    while let Some(Packet { message, descriptors }) = control::receive(io::stdin())? {
        let mut descriptors = descriptors.into_iter();
        match (message, descriptors.next(), watch) {
            (Request::Signal { id, signal }, ..) => children.signal(id, signal),
            (Request::Spawn { id, command }, Some(replies), _) => {
                let streams = <[OwnedFd; 3]>::try_from(descriptors.collect::<Vec<_>>())
                    .map_err(|_| io::Error::other("too many programs run at once"))?;
                children.spawn(id, &command, streams, replies);
            }
            (Request::Socket, Some(replies), _) => hand_over(&replies, socket(AddressFamily::INET)),
            (Request::Socket6, Some(replies), _) => {
                hand_over(&replies, socket(AddressFamily::INET6))
            }
            (Request::Terminal, Some(replies), _) => hand_over(&replies, terminal::open()),
            (Request::ListeningPorts, Some(replies), _) => {
                answer(&replies, Ok(Reply::Ports(listeners::ports())));
            }
            (Request::Intercept, Some(replies), _) => {
                match mem::replace(&mut intercept, Err(io::Error::other("they are taken"))) {
                    Err(reason) => answer(&replies, Ok(Reply::Unable(reason.to_string()))),
                    sockets => hand_over(&replies, sockets),
                }
            }
            (Request::Look(look), Some(replies), Some((_, looks))) => {
                // The server asks again soon.
                let _ = looks.try_send((look, replies));
            }
            (Request::MeasureDisk, Some(replies), Some((watch, _))) => {
                answer(&replies, Ok(Reply::DiskBytes(watch.measure_disk_anew())));
            }
            _ => return Err(io::Error::other("the init got a request that it cannot answer")),
        }
    }
    Ok(())
}

fn socket(family: AddressFamily) -> io::Result<[OwnedFd; 1]> {
    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    Ok([rustix::net::socket_with(family, SocketType::STREAM, flags, None)?])
}

fn hand_over<const N: usize>(replies: &OwnedFd, made: io::Result<[OwnedFd; N]>) {
    match made {
        Ok(made) => drop(control::send(replies, &Reply::Done, &made.each_ref().map(AsFd::as_fd))),
        Err(error) => {
            answer(replies, Err(Failure::because("cannot open a socket or a terminal", &error)))
        }
    }
}

pub fn answer(replies: &OwnedFd, reply: Result<Reply, Failure>) {
    // The caller may have stopped waiting.
    let _ = control::send(replies, &reply.unwrap_or_else(Reply::Failed), &[]);
}
