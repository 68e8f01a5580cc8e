package cachewall.tests;

import static org.assertj.core.api.Assertions.assertThat;

import jakarta.persistence.CascadeType;
import jakarta.persistence.Entity;
import jakarta.persistence.FetchType;
import jakarta.persistence.Id;
import jakarta.persistence.ManyToOne;
import jakarta.persistence.OneToMany;
import java.io.Serializable;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import org.hibernate.Hibernate;
import org.junit.jupiter.api.Test;
import org.springframework.cache.annotation.Cacheable;
import org.springframework.data.jpa.repository.JpaRepository;
import org.springframework.data.jpa.repository.Query;
import org.springframework.data.jpa.repository.config.EnableJpaRepositories;
import org.springframework.jdbc.core.simple.JdbcClient;
import org.springframework.transaction.support.TransactionTemplate;

/** What a JPA application caches. */
class EntitiesTest extends Fixture {
    @Entity(name = "Author")
    public static class Author implements Serializable {
        @Id
        long id;

        String name;

        @OneToMany(mappedBy = "author", cascade = CascadeType.ALL)
        List<Book> books = new ArrayList<>();

        public String getName() {
            return name;
        }
    }

    @Entity(name = "Book")
    public static class Book implements Serializable {
        @Id
        long id;

        @ManyToOne(fetch = FetchType.LAZY)
        Author author;
    }

    @Entity(name = "Genre")
    public static class Genre {
        @Id
        long id;
    }

    interface Authors extends JpaRepository<Author, Long> {
        @Override
        @Cacheable("authors")
        Optional<Author> findById(Long id);

        @Cacheable("authorsWithBooks")
        @Query("from Author a join fetch a.books")
        Author withBooks();

        @Cacheable("books")
        @Query("from Book where id = :id")
        Book book(long id);
    }

    interface Genres extends JpaRepository<Genre, Long> {
        @Override
        @Cacheable("genres")
        List<Genre> findAll();
    }

    @EnableJpaRepositories(considerNestedRepositories = true)
    static class Repositories {}

    @Test
    void entitiesComeBackWithWhatWasLoadedOfThem() {
        var context = start(Repositories.class, "spring.autoconfigure.exclude=", "cachewall.settle=60s");
        var database = context.getBean(JdbcClient.class);
        database.sql("""
                insert into author (id, name) values (1, 'Ann');
                insert into book (id, author_id) values (2, 1), (3, 1);
                insert into genre (id) values (4)""").update();
        var authors = context.getBean(Authors.class);
        Runnable read = () -> {
            assertThat(context.getBean(Genres.class).findAll())
                    .map(genre -> genre.id)
                    .containsExactly(4L);
            assertThat(Hibernate.isInitialized(authors.findById(1L).orElseThrow().books))
                    .isFalse();
            assertThat(Hibernate.isInitialized(authors.book(2).author)).isFalse();
            var author = authors.withBooks();
            assertThat(author.books).map(book -> book.author).containsExactly(author, author);
        };
        read.run();
        context.getBean(TransactionTemplate.class).executeWithoutResult(_ -> {
            Hibernate.initialize(authors.getReferenceById(1L));
            authors.book(3);
        });
        database.sql("delete from book; delete from author; delete from genre").update();
        read.run();
        assertThat(authors.book(3).author.getName()).isEqualTo("Ann");
    }
}
