// main calls outer, which calls hot, where the time goes to the inlined step.
mod work {
    extern "C" {
        fn clock() -> i64;
    }

    pub struct Mixer(pub u64);

    impl Mixer {
        #[inline(always)]
        fn step(&mut self) {
            self.0 = (self.0 * self.0 + 7) / (self.0 % 1021 + 3) + 99991; // the hot line
        }
    }

    #[inline(never)]
    fn hot(mixer: &mut Mixer) {
        while unsafe { clock() } < 300_000 {
            let mut turn = 0;
            while turn < 200_000 {
                mixer.step();
                turn += 1;
            }
        }
    }

    #[inline(never)]
    pub fn outer(mixer: &mut Mixer) -> u64 {
        hot(mixer);
        mixer.0 + 1
    }
}

fn main() {
    println!("{}", work::outer(&mut work::Mixer(std::process::id().into())));
}
