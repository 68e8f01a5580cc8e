package cachewall.shop;

import cachewall.CachewallException.LockBusy;
import cachewall.CachewallException.LockLost;
import cachewall.CachewallException.RateExceeded;
import cachewall.CachewallException.RedisDown;
import cachewall.CachewallException.Unavailable;
import org.springframework.http.HttpHeaders;
import org.springframework.http.HttpStatus;
import org.springframework.http.ProblemDetail;
import org.springframework.web.ErrorResponse;
import org.springframework.web.bind.annotation.ExceptionHandler;
import org.springframework.web.bind.annotation.RestControllerAdvice;

/** cachewall's exceptions as HTTP answers. Their messages name keys and servers, so they are not passed on. */
@RestControllerAdvice
class Refusals {
    @ExceptionHandler({Unavailable.class, RedisDown.class})
    ProblemDetail unavailable() {
        return ProblemDetail.forStatusAndDetail(HttpStatus.SERVICE_UNAVAILABLE, "Please try again shortly.");
    }

    @ExceptionHandler({LockBusy.class, LockLost.class})
    ProblemDetail crowded() {
        return ProblemDetail.forStatusAndDetail(HttpStatus.CONFLICT, "The sale is crowded. Please try again.");
    }

    @ExceptionHandler
    ErrorResponse tooOften(RateExceeded refusal) {
        var seconds = Math.ceilDiv(refusal.retryAfter().toMillis(), 1000);
        return ErrorResponse.builder(refusal, HttpStatus.TOO_MANY_REQUESTS, "Too many tries.")
                .header(HttpHeaders.RETRY_AFTER, Long.toString(seconds))
                .build();
    }
}
