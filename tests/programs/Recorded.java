/** What tests/fuzz/recordings/ holds of Java. tests/fuzz/replay.c knows its lines. */
public class Recorded {
    static int total, rounds = 3000;

    static long hot(int rounds) {
        long sum = 1;
        for (int i = 0; i < rounds; i++) sum = (sum * 31 + i) % 1000003;
        return sum;
    }

    static class Mill {
        long middle(int rounds, String[] unused) {
            return hot(rounds) + 1;
        }
    }

    static void outer(Mill mill) {
        for (int i = 0; i < 500; i++) total += mill.middle(rounds, null);
    }

    public static void main(String[] words) {
        Runnable work = () -> outer(new Mill());
        for (int round = 0; ; round++) {
            work.run();
            if (round == 20) System.out.println("ready");
        }
    }
}
