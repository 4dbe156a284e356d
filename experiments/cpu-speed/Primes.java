// Factors numbers by trial division, and counts the factors in a hash map.
import java.util.HashMap;

public class Primes {
    public static void main(String[] arguments) {
        HashMap<Integer, Integer> counts = new HashMap<>();
        for (int number = Integer.parseInt(arguments[0]); number > 1; number--) {
            int rest = number;
            for (int factor = 2; factor * factor <= rest; factor++)
                for (; rest % factor == 0; rest /= factor)
                    counts.merge(factor, 1, Integer::sum);
            counts.merge(rest % 10007, 1, Integer::sum);
        }
        System.out.println(counts.size() + " " + counts.hashCode());
    }
}
