# Debian's own programs inside Linux, against themselves run natively.
use v5.36;
use lib 't/lib';
use DejaVM;
use LinuxGuest;
use Test::More;

my $size = amount(2000, 50000);
srand 1;
my $text = join '', map { int(rand 1e6) . " word$_\n" } 1 .. $size;

sub matches_native ($name, $input, @command) {
    my $native = capture({ stdin => $input }, qw(env -i PATH=/usr/bin:/bin), @command);
    my @with = map { ('--with', $_) } $name eq 'gcc' ? '/usr/bin/gcc' : ();
    my $guest = dejavm({ stdin => $input }, 'run', '--linux', @with, '--', @command);
    local $Test::Builder::Level = $Test::Builder::Level + 1;
    ok $native->{status} == 0 && length $native->{out} && eq_hash($guest, $native), $name
        or diag "native: $native->{status} $native->{err}\nguest: $guest->{status} $guest->{err}";
    return $guest->{out};
}

matches_native('sqlite3', <<~"SQL", '/usr/bin/sqlite3');
    create table t as with recursive c(x) as (select 1 union all select x + 1 from c where x < $size)
      select x, x * 7919 % 1009 as k, printf('%x', x * x) as s from c;
    create index i on t(k, s);
    select k % 7, count(*), avg(x), sum(x / 3.0), max(s) from t group by 1;
    select count(*) from t a join t b on a.x = b.k where a.s like '%a%';
    SQL

my $packed = matches_native('xz', $text, qw(/usr/bin/xz -3));
matches_native('xz -d', $packed, qw(/usr/bin/xz -d));

matches_native('perl', $text, qw(/usr/bin/perl -MList::Util=sum -MDigest::SHA=sha1_hex -MMath::BigInt -e), <<~'PERL');
    my %words = map { /^(\d+) (\w+)/ } <STDIN>;
    print sum(map { sqrt } sort keys %words), sha1_hex(sort values %words), Math::BigInt->new(60)->bfac, "\n";
    PERL

matches_native('python3', $text, '/usr/bin/python3', scratch('script.py', <<~'PYTHON'));
    import decimal, hashlib, json, math, sys, threading, zlib
    rows = sorted((int(number), word) for number, word in map(str.split, sys.stdin))
    thread = threading.Thread(target=lambda: print(math.fsum(math.sqrt(number) for number, _ in rows)))
    thread.start()
    thread.join()
    print(hashlib.sha256(zlib.compress(json.dumps(rows).encode())).hexdigest(), decimal.Decimal(2).sqrt(), 3 ** 200)
    PYTHON

my @key = ('-K', '5a' x 32, '-iv', '01' x 16);
matches_native("openssl $_->[0] $_->[1]", $text, '/usr/bin/openssl', @$_)
    for [qw(dgst -sha512)], [qw(enc -aes-256-cbc), @key], [qw(enc -chacha20), @key];
capture(qw(openssl genrsa -out), scratch('key.pem'), 2048);
matches_native('openssl signs', $text, qw(/usr/bin/openssl dgst -sha256 -sign), scratch('key.pem'));

matches_native('gcc', <<~'C', qw(/bin/sh -c), 'd=$(mktemp -d); cd $d; gcc -O2 -xc - && ./a.out && cat a.out; rm -r $d');
    #include <stdio.h>
    int main(void) {
        unsigned long x = 1;
        for (int i = 0; i < 1000; i++) x = x * 6364136223846793005 + i;
        return printf("%lu %g\n", x, x / 7.0) < 0;
    }
    C

my $source = join '', "package main\n", map { "func f$_(a,b int)int{if a>b{return a*$_};return b}\n" } 1 .. $size / 20;
matches_native('gofmt, which is written in Go', $source, '/usr/bin/gofmt');

done_testing;
