#include "vmm/devices/rtc.h"

#include "vmm/devices/pc.h"
#include "vmm/leaks/leaks.h"

#include <time.h>

enum { OFFSET_SELECT, OFFSET_DATA };
enum { SECOND = 0, MINUTE = 2, HOUR = 4, WEEKDAY = 6, DAY, MONTH, YEAR };
enum { STATUS_A = 10, STATUS_B, STATUS_C, STATUS_D };
enum { A_RUNNING = 0x26, B_24_HOURS = 1 << 1, D_VALID = 1 << 7 };

const struct field rtc_fields[] = {
    FIELD_BELOW(struct rtc, selected, RTC_MEMORY_BYTES), FIELD(struct rtc, memory), {0}};

static bool is_leap_year(int year) {
    return year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
}

static int days_in_month(const struct tm *date) {
    static const int days[] = {31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31};
    return days[date->tm_mon] + (date->tm_mon == 1 && is_leap_year(1900 + date->tm_year));
}

// Not gmtime_r, which subtracts leap seconds if the host's time zone lists them, as right/UTC does.
static struct tm today(struct machine *machine) {
    uint64_t seconds = source_clock(machine, CLOCK_KIND_WALL) / SECOND_NS;
    int days = (int)(seconds / 86400);
    struct tm date = {.tm_sec = (int)(seconds % 60),
                      .tm_min = (int)(seconds / 60 % 60),
                      .tm_hour = (int)(seconds / 3600 % 24),
                      .tm_wday = (days + 4) % 7, // 1970 began on a Thursday
                      .tm_mday = days + 1,
                      .tm_year = 70};
    while (date.tm_mday > days_in_month(&date)) {
        date.tm_mday -= days_in_month(&date);
        date.tm_mon = (date.tm_mon + 1) % 12;
        date.tm_year += date.tm_mon == 0;
    }
    return date;
}

static uint8_t decimal_digits(unsigned value) {
    return value / 10 % 10 << 4 | value % 10;
}

uint64_t rtc_read(struct machine *machine, uint64_t offset, unsigned size) {
    const struct rtc *rtc = &machine_pc(machine)->rtc;
    if (offset != OFFSET_DATA || size != 1)
        return UINT64_MAX;
    switch (rtc->selected) {
    case SECOND:
        return decimal_digits(today(machine).tm_sec);
    case MINUTE:
        return decimal_digits(today(machine).tm_min);
    case HOUR:
        return decimal_digits(today(machine).tm_hour);
    case WEEKDAY:
        return today(machine).tm_wday + 1;
    case DAY:
        return decimal_digits(today(machine).tm_mday);
    case MONTH:
        return decimal_digits(today(machine).tm_mon + 1);
    case YEAR:
        return decimal_digits(today(machine).tm_year);
    case RTC_CENTURY:
        return decimal_digits(19 + today(machine).tm_year / 100);
    case STATUS_A: // never in the middle of an update
        return A_RUNNING;
    case STATUS_B:
        return B_24_HOURS;
    case STATUS_C:
        return 0;
    case STATUS_D:
        return D_VALID;
    default:
        return rtc->memory[rtc->selected];
    }
}

void rtc_write(struct machine *machine, uint64_t offset, unsigned size, uint64_t value) {
    struct rtc *rtc = &machine_pc(machine)->rtc;
    if (size != 1)
        return;
    if (offset == OFFSET_SELECT)
        rtc->selected = value % sizeof rtc->memory; // the top bit masks NMIs
    else
        rtc->memory[rtc->selected] = value;
}
