// What tests/fuzz/recordings/ holds of Node.js. tests/fuzz/replay.c knows its lines.
function hot(rounds) {
  let total = 1;
  for (let i = 0; i < rounds; i++) total = (total * 31 + i) % 1000003;
  return total;
}

class Mill {
  middle(rounds) {
    return hot(rounds) + 1;
  }
}

function généré(mill) {
  let total = 0;
  for (let i = 0; i < 5000; i++) total += mill.middle(300);
  return total;
}

function outer() {
  for (let round = 0; ; round++) {
    [new Mill()].map(généré);
    if (round === 20) require("fs").writeSync(1, "ready\n");
  }
}

outer();
