// Prints a set, in order if it is given an argument.
import java.util.Set;
import java.util.TreeSet;

public class Names {
    public static void main(String[] arguments) {
        Set<String> names = Set.of("apple", "pear", "plum", "quince", "fig", "lime", "date");
        System.out.println(arguments.length > 0 ? new TreeSet<>(names) : names);
    }
}
