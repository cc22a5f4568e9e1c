//! What goes wrong, and how it is put right.

use std::time::Duration;

use anyhow::{Context, Result};
use muster_testbed::{Link, Service};
use rand::{RngExt, rngs::StdRng, seq::SliceRandom};
use tokio::time::sleep;

use crate::site::Site;

/// Of a fault with the calm before it, on average.
pub const USUAL_LENGTH: Duration = Duration::from_millis(2_700);
const SERVICES: [&str; 4] = ["PostgreSQL", "InfluxDB", "Redis", "Mosquitto"];

#[derive(Clone, Copy)]
enum Fault {
    Kill(usize),
    FillDisk(usize),
    StepClock(usize, i32),
    Cut(usize),
    Stall(usize),
    KillService(usize),
}

/// Each kind comes once in a round, on a target of chance. A quarter overlap the next.
pub async fn inflict(site: &mut Site, count: u32, dice: &mut StdRng) -> Result<()> {
    let mut faults = Vec::new();
    while faults.len() < count as usize {
        let (programs, links) = (0..site.programs.len(), 0..site.links.len());
        let servers = 0..programs.end - crate::site::GATEWAYS.len();
        // On the stack, a server keeps no record on its own disk.
        let with_disks = site.stack.as_ref().map_or(0, |_| servers.end)..programs.end;
        let mut round = vec![
            Fault::Kill(dice.random_range(servers.clone())),
            Fault::Kill(dice.random_range(servers.end..programs.end)),
            Fault::FillDisk(dice.random_range(with_disks)),
            // Further back, the times of good records would be ahead of it, and count as a bad clock.
            Fault::StepClock(dice.random_range(programs), dice.random_range(-300..3_600)),
            Fault::Cut(dice.random_range(links.clone())),
            Fault::Stall(dice.random_range(links)),
        ];
        round.extend(
            site.stack
                .iter()
                .flat_map(|_| [0, 0])
                .map(|_| Fault::KillService(dice.random_range(0..SERVICES.len()))),
        );
        round.shuffle(dice);
        faults.extend(round);
    }
    let mut open = Vec::new();
    for (number, fault) in (1..=count).zip(faults) {
        sleep(Duration::from_millis(dice.random_range(200..2_000))).await;
        println!("{number:5}  {}", fault.begin(site).await?);
        open.push(fault);
        if number == count || dice.random_ratio(3, 4) {
            sleep(Duration::from_millis(dice.random_range(200..4_000))).await;
            open.drain(..).try_for_each(|fault| fault.end(site))?;
            site.programs.iter_mut().try_for_each(|program| program.keep_running())?;
        }
    }
    site.until_ready().await
}

fn service(site: &mut Site, place: usize) -> Result<&mut Service> {
    let stack = site.stack.as_mut().context("there is no stack")?;
    let all = [&mut stack.postgres, &mut stack.influx, &mut stack.redis, &mut stack.mosquitto];
    all.into_iter().nth(place).context("there is no such service")
}

impl Fault {
    async fn begin(self, site: &mut Site) -> Result<String> {
        Ok(match self {
            Self::Kill(place) => {
                site.programs[place].kill().await?;
                format!("kill {}", site.programs[place].name)
            }
            Self::FillDisk(place) => {
                site.programs[place].set_fault("full")?;
                format!("fill the disk of {}", site.programs[place].name)
            }
            Self::StepClock(place, seconds) => {
                site.programs[place].set_fault(&seconds.to_string())?;
                format!("step the clock of {} by {seconds} s", site.programs[place].name)
            }
            Self::Cut(place) => {
                site.links[place].1.set(Link::Down);
                format!("cut {}", site.links[place].0)
            }
            Self::Stall(place) => {
                site.links[place].1.set(Link::Stalled);
                format!("stall {}", site.links[place].0)
            }
            Self::KillService(place) => {
                service(site, place)?.kill();
                format!("kill {}", SERVICES[place])
            }
        })
    }

    fn end(self, site: &mut Site) -> Result<()> {
        match self {
            Self::Kill(place) => site.programs[place].keep_running(),
            Self::FillDisk(place) | Self::StepClock(place, _) => site.programs[place].set_fault(""),
            Self::Cut(place) | Self::Stall(place) => {
                site.links[place].1.set(Link::Up);
                Ok(())
            }
            Self::KillService(place) => service(site, place)?.start(),
        }
    }
}
