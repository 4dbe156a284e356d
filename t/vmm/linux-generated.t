# Programs that generate code, inside Linux, against themselves run natively.
use v5.36;
use lib 't/lib';
use DejaVM;
use LinuxGuest;
use Test::More;

my %scripts = (
    '/usr/bin/luajit' => <<~'LUA',
        local sum, words = 0, {}
        for i = 1, 3000000 do sum = (sum + i * i % 7919 + math.sqrt(i)) % 1000003 end
        for i = 1, 50000 do words[i] = ("%x"):format(i * 2654435761 % 65521) end
        table.sort(words)
        print(jit.status() and "compiled", sum, words[25000], #table.concat(words))
        LUA
    '/usr/bin/node' => <<~'JAVASCRIPT',
        const mix = (a, b) => (Math.imul(a, 31) + (b * b) % 7919) | 0;
        let sum = 0;
        for (let i = 0; i < 5000000; i++) sum = mix(sum, i);
        const words = Array.from({ length: 20000 }, (_, i) => mix(i, i).toString(16)).sort();
        console.log(sum, words[10000], words.filter(word => /a.*[0-4]$/.test(word)).length);
        JAVASCRIPT
);

for my $program (sort keys %scripts) {
    my $native = capture($program, '-e', $scripts{$program});
    like $native->{out}, qr/\d/, "$program runs natively";
    my @with = map { ('--with', $_) } grep { -d } $program =~ /node/ ? '/usr/share/nodejs' : ();
    is_deeply dejavm('run', qw(--memory 512M), @with, '--', $program, '-e', $scripts{$program}), $native, 'and the same inside';
}

done_testing;
